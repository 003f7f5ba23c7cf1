"""Rules about the hosts that a release promises: their C library, CPU and kernel."""

import re
from collections.abc import Iterator

from farm.audit.catalogue import finding
from farm.audit.floors import floors_of, oldest_distribution_with
from farm.audit.loading import loads_of
from farm.audit.policy import Policy, x86_level
from farm.audit.release import Item, Release
from farm.audit.wheel import glibc_of_tag, platform_tags
from farm.config.audit import RuleName
from farm.cuda.versions import is_newer, version_key
from farm.jobs.outcome import Finding, Severity

_LARGE_PAGE = 65536
# A file that is named for a CPU is one of several, among which something chooses.
_CPU_VARIANT = re.compile(
    r"avx|sse4|x86[-_]64[-_]v[2-4]|haswell|skylake|icelake|alderlake|sandybridge|sapphire|zen\d"
)


def check_glibc(release: Release, policy: Policy) -> Iterator[Finding]:
    if policy.glibc:
        promise = f"glibc {policy.glibc} is promised"
        yield from _above(release, policy.glibc, promise, "glibc-too-new", "libstdcxx-too-new")


def check_wheel_tag(release: Release, policy: Policy) -> Iterator[Finding]:
    if release.kind != "wheel" or not (first := next(release.linked(), None)):
        return
    tags = platform_tags(release)
    promised = {glibc: tag for tag in tags if (glibc := glibc_of_tag(tag))}
    if promised:
        glibc = min(promised, key=version_key)
        promise = f"the tag {promised[glibc]} promises glibc {glibc}"
        yield from _above(release, glibc, promise, "wheel-tag", "wheel-tag")
    elif tags == ["any"]:
        yield finding("wheel-tag", first[0].path, "is native code, in a wheel for any platform")
    elif tags[0].startswith("linux_"):
        message = f"the tag {tags[0]} promises no glibc, and PyPI refuses it"
        yield finding("wheel-tag", "", message, "warning")


def check_cpu_level(release: Release, policy: Policy) -> Iterator[Finding]:
    """Newer instructions are an error only where no choice at run time can avoid them."""
    if not (level := x86_level(policy.cpu_level)):
        return
    unguarded = {
        item.path
        for load in loads_of(release)
        if load.root.is_program and not load.outside and not any(map(_asks_cpu, load.files))
        for item in load.files
    }
    for item, linkage in release.linked():
        if not item.instructions or _CPU_VARIANT.search(release.inside_top(item.path).lower()):
            continue
        promise = f"above the promised {policy.cpu_level}"
        newer = _newer(item.instructions.features, level)
        if linkage.x86_level > level:
            message = f"is marked as needing x86-64-v{linkage.x86_level}, {promise}"
            yield finding("cpu-level", item.path, message)
        elif in_main := _newer(item.instructions.in_main, level):
            yield finding("cpu-level", item.path, f"uses {in_main} in main(), {promise}")
        elif newer and item.path in unguarded:
            message = f"uses {newer}, {promise}, and never asks what the CPU has"
            yield finding("cpu-level", item.path, message)
        elif newer:
            message = f"holds {newer} code, {promise}; that is fine if it is chosen at run time"
            severity: Severity = "note" if _asks_cpu(item) and policy.target else "warning"
            yield finding("cpu-level", item.path, message, severity)


def check_segments(release: Release, policy: Policy) -> Iterator[Finding]:
    for item, linkage in release.linked():
        cpu = item.binary.cpu if item.binary else ""
        if cpu == "aarch64" and 0 < linkage.page_size < _LARGE_PAGE:
            message = (
                f"is laid out for pages of {linkage.page_size} bytes, "
                "and will not load on a kernel with 64K pages, as on a GH200"
            )
            yield finding("page-alignment", item.path, message)
        # On x86-64, a library that does not say gets an executable stack.
        implied = linkage.executable_stack is None and cpu == "x86_64" and not item.is_program
        if linkage.executable_stack or implied:
            refuser = "SELinux refuses" if item.is_program else "dlopen refuses since glibc 2.41"
            message = f"asks for an executable stack, which {refuser}"
            yield finding("executable-stack", item.path, message)


def _above(
    release: Release, glibc: str, promise: str, glibc_rule: RuleName, libstdcxx_rule: RuleName
) -> Iterator[Finding]:
    host = oldest_distribution_with(glibc)
    for item in release.items.values():
        floors = floors_of([item.linkage] if item.linkage else [], release.bundled)
        if is_newer(floors.glibc, glibc):
            yield finding(glibc_rule, item.path, f"needs GLIBC_{floors.glibc}, but {promise}")
        if host and (version := floors.libstdcxx_above(host)):
            message = f"needs {version}, which {host.name} lacks, though {promise}"
            yield finding(libstdcxx_rule, item.path, message)


def _newer(features: dict[str, int], level: int) -> str:
    return ", ".join(sorted(name for name, needs in features.items() if needs > level))


def _asks_cpu(item: Item) -> bool:
    imports = item.linkage.imports if item.linkage else ()
    return (
        not item.instructions
        or item.instructions.asks_cpu
        or any("cpu_feature" in name or name == "getauxval" for name, _ in imports)
    )
