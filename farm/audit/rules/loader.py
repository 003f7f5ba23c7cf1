"""Rules about the libraries that a release loads."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from farm.audit import libraries
from farm.audit.catalogue import finding
from farm.audit.loading import Load, is_from_origin, loads_of
from farm.audit.policy import Policy
from farm.audit.release import LIBRARY_PATH, Item, Release
from farm.audit.wheel import requirements_of
from farm.jobs.outcome import Finding, Severity

_USUAL_LOADER = re.compile(r"(/usr)?/lib(64|32)?/ld[\w.-]*")
_FRAMEWORK = re.compile(r"torch|tensorflow|jax|nvidia|cuda")  # wheels that bring many libraries
_FROM_TORCH = re.compile(r"lib(torch|c10|caffe2|shm|gomp)\b|lib(torch|c10|caffe2)_")


def check_libraries(release: Release, policy: Policy) -> Iterator[Finding]:
    """A lone file is no release: what it needs is only listed."""
    if release.kind == "file":
        return
    sets_path = any(LIBRARY_PATH in item.mentions for item in release.installed)
    for load in loads_of(release):
        for item, name in load.outside:
            if not libraries.is_driver(name) and (severity := _if_missing(name, release, policy)):
                message = f"needs {name}, which is neither in the release nor on a clean host"
                yield finding("library-missing", item.path, message, severity)
        # A library that no program loads is opened by something that may know where to look.
        for item, name in load.unreachable if load.root.is_program else ():
            if not libraries.is_driver(name) and _if_missing(name, release, policy):
                place = release.bundled[name].path
                message = f"needs {name}, but its RUNPATH does not lead to {place}"
                yield finding(
                    "library-unreachable", item.path, message, "warning" if sets_path else None
                )
        yield from _driver_at_start(load, policy)
    for item, linkage in release.linked():
        if (
            item.is_program
            and linkage.interpreter
            and not _USUAL_LOADER.fullmatch(linkage.interpreter)
        ):
            message = f"is started by {linkage.interpreter}, a loader that a clean host lacks"
            yield finding("library-missing", item.path, message)
    yield from _nvrtc_builtins(release, policy)


def check_runpaths(release: Release, policy: Policy) -> Iterator[Finding]:
    for item, linkage in release.linked():
        faults = [_runpath_fault(e) for e in linkage.search_path if not is_from_origin(e)]
        if faults:
            message = f"its RUNPATH has {'; '.join(dict.fromkeys(faults))}"
            yield finding("runpath-unsafe", item.path, message, _unless_nvidia(item))


def check_bundled_driver(release: Release, policy: Policy) -> Iterator[Finding]:
    for item, linkage in release.linked() if release.kind != "file" else ():
        if libraries.is_driver(item.name) or libraries.is_driver(linkage.soname):
            what = f"is {linkage.soname or item.name}, a part of the NVIDIA driver or its stub"
            # A `stubs` folder is how a kit for developers ships what they link against.
            parked = posixpath.basename(posixpath.dirname(item.path)) == "stubs" and not any(
                "stubs" in entry for _, other in release.linked() for entry in other.search_path
            )
            severity: Severity = "warning" if parked and not policy.target else "error"
            yield finding("driver-bundled", item.path, what, severity)


def _is_declared(name: str, policy: Policy) -> bool:
    """A declared "libgomp" or "libgomp.so" stands for every version."""
    return (policy.toolkit_supplied and libraries.is_in_toolkit(name)) or any(
        fnmatchcase(name, declared) or name.startswith(f"{declared}.")
        for declared in policy.audit.libraries
    )


def _if_missing(name: str, release: Release, policy: Policy) -> Severity | None:
    """How bad it is that the release does not supply this library."""
    if _is_declared(name, policy):
        return None
    if policy.has_companions:
        return "note"
    if release.kind == "wheel":
        required = " ".join(requirements_of(release, policy))
        stem = re.split(r"[._-]", name.removeprefix("lib").lower())[0]
        if (
            libraries.is_allowed_in_wheels(name)
            or ("torch" in required and _FROM_TORCH.match(name))
            or (libraries.is_nvidia(name) and _FRAMEWORK.search(required))
        ):
            return None
        if _FRAMEWORK.search(required) or stem in required:
            return "warning"
        if libraries.is_nvidia(name) or (_FROM_TORCH.match(name) and "gomp" not in name):
            return "warning"
    # With no recipe nothing could be declared, and many releases ask for an installed CUDA.
    return "warning" if libraries.is_nvidia(name) and not policy.target else "error"


def _driver_at_start(load: Load, policy: Policy) -> Iterator[Finding]:
    for item, name in (*load.outside, *load.unreachable) if load.root.is_program else ():
        if libraries.is_driver(name) and not _is_declared(name, policy):
            through = "" if item is load.root else f" (through {item.name})"
            message = f"cannot even print its help with no NVIDIA driver: it needs {name}{through}"
            yield finding("driver-needed-to-start", load.root.path, message)


def _nvrtc_builtins(release: Release, policy: Policy) -> Iterator[Finding]:
    builtins = "libnvrtc-builtins.so"
    if any(name.startswith("libnvrtc-builtins") for name in release.bundled):
        return
    for item, _ in release.linked():
        if re.match(r"libnvrtc(-[0-9a-f]{8})?\.so", item.name) and not (
            policy.toolkit_supplied or any(n.startswith(builtins) for n in policy.audit.libraries)
        ):
            message = f"opens {builtins} when it first compiles, and that is not in the release"
            yield finding("library-missing", item.path, message)


def _runpath_fault(entry: str) -> str:
    if entry.startswith("/"):
        return f"the absolute entry {entry}"
    what = f"the entry {entry}" if entry else "an empty entry"
    return f"{what}, which depends on the user's current folder"


def _unless_nvidia(item: Item) -> Severity | None:
    return "warning" if item.is_nvidia else None
