"""Each rule's usual severity and its fix. docs/audit.md explains them."""

from farm.config.audit import RuleName
from farm.jobs.outcome import Finding, Severity

_TELL_USERS = "if that is meant, say so in the release notes"

RULES: dict[RuleName, tuple[Severity, str]] = {
    "arch-missing": (
        "error",
        "pass the whole arch list to every nvcc call ($FARM_CMAKE_ARCHS, $FARM_GENCODE); "
        "declare a kernel that is for one arch on purpose in [[audit.scope]]",
    ),
    "no-gpu-code": (
        "error",
        'turn CUDA on in the build; if the package has no kernels, set [audit] fatbins = "none"',
    ),
    "driver-too-new": (
        "error",
        "build with an older toolkit, add SASS in place of PTX, or raise [audit] driver",
    ),
    "jetson-sbsa": ("error", "build for Jetson on a Jetson, or in a JetPack (l4t) image"),
    "library-missing": (
        "error",
        "link it statically, add it to the package's `bundle`, or declare that the user "
        "supplies it in `libraries`",
    ),
    "library-unreachable": ("error", "link with -Wl,-rpath,'$ORIGIN/../lib', or wherever it lies"),
    "symbol-unresolved": (
        "error",
        "link the library that defines it, and ship the build that was linked against; "
        "-Wl,--no-undefined finds this at link time",
    ),
    "runpath-unsafe": (
        "error",
        "use only $ORIGIN entries; with CMake, package what `cmake --install` gives, "
        "or set CMAKE_BUILD_RPATH_USE_ORIGIN",
    ),
    "driver-bundled": ("error", "leave it out: it must come from the user's own driver"),
    "driver-needed-to-start": (
        "error",
        "open the driver with dlopen or cudaGetDriverEntryPoint, or declare it in `libraries`",
    ),
    "glibc-too-new": (
        "error",
        "build in an image of the oldest distribution promised, or raise the promise",
    ),
    "libstdcxx-too-new": (
        "error",
        "link with -static-libstdc++, or build with the compiler of the oldest distribution",
    ),
    "cpu-level": ("error", "replace -march=native by the promised level, as in -march=x86-64-v3"),
    "page-alignment": ("error", "link with -Wl,-z,max-page-size=65536"),
    "executable-stack": ("error", "link with -Wl,-z,noexecstack"),
    "damaged-file": ("error", "build the file again, or waive the rule if it is test data"),
    "link-dangling": ("error", "pack the file that it points to, and make the link relative"),
    "link-flattened": ("error", "pack a tar, use `zip --symlinks`, or pack the file itself"),
    "not-executable": ("error", "run `chmod +x` on it, and pack with a tool that keeps modes"),
    "too-large": (
        "error",
        "drop archs, compile with --compress-mode=size, strip, or split the package",
    ),
    "licence-missing": ("error", "add the file to the package, or correct NOTICE"),
    "builder-path": (
        "warning",
        "strip, or compile with -ffile-prefix-map=$PWD=. ; find files from /proc/self/exe",
    ),
    "wrong-cpu": ("error", "build with the target's $CC and $CXX, or correct the name"),
    "wrong-cuda": ("error", "pin the toolkit that the name states, or correct the name"),
    "wrong-version": ("error", "take the version from $FARM_VERSION everywhere"),
    "wheel-tag": (
        "error",
        "build in the manylinux image of that tag, or give the wheel a true one",
    ),
    "arch-lost": ("warning", f"put the arch back; {_TELL_USERS}"),
    "floor-raised": ("warning", f"build with the earlier image and toolkit; {_TELL_USERS}"),
    "library-added": ("warning", f"bundle it or link it statically; {_TELL_USERS}"),
    "file-gone": ("warning", f"put it back in the package; {_TELL_USERS}"),
    "size-grown": ("warning", "`farm inspect --kernels` shows where the bytes are"),
}


def finding(rule: RuleName, path: str, message: str, severity: Severity | None = None) -> Finding:
    usual, fix = RULES[rule]
    return Finding(rule=rule, severity=severity or usual, path=path, message=message, fix=fix)
