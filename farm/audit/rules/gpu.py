"""Rules about GPU code: its archs, and the drivers and boards that it suits."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from farm.audit.archs import image_names, missing_images, sorted_names, wanted_names
from farm.audit.catalogue import finding
from farm.audit.kernels import Module, modules_of
from farm.audit.policy import Policy
from farm.audit.release import NVRTC, SERVER_ARM, Release
from farm.audit.runs_on import driver_of, toolkits_of
from farm.binary.fatbin import Fatbin
from farm.config.audit import ArchScope
from farm.cuda.archs import ArchList, parse_archs
from farm.cuda.versions import is_newer, version_key
from farm.jobs.outcome import Finding
from farm.text import some_of

_JETSON_ARCHS = {"53", "62", "72", "87"}  # Thor, 110, takes the server toolkit
_JETSON_NAME = re.compile(r"(?<![a-z])(jetson|jetpack|tegra|l4t|orin|xavier)(?![a-z])")
_NEVER_MADE_FOR_ORIN = ("13.0", "13.1")


def uses_nvrtc(release: Release, policy: Policy) -> bool:
    return policy.has_nvrtc_sources or any(
        NVRTC in item.mentions or item.name.startswith("libnvrtc")
        for item in release.items.values()
    )


def check_archs(release: Release, policy: Policy) -> Iterator[Finding]:
    modules = modules_of(release, policy)
    held = [module for module in modules if not module.is_nvidia]
    if not held and not policy.target:
        held = modules
    by_scope: dict[ArchScope | None, list[Module]] = defaultdict(list)
    for module in held:
        by_scope[module.scope].append(module)
    for scope, inside in by_scope.items():
        lists = (parse_archs(scope.archs),) if scope and scope.archs else policy.archs
        demand = (scope and scope.fatbins) or policy.audit.fatbins
        if not lists or demand == "none":
            continue
        fat = [module for module in inside if not module.is_lone]
        if demand == "each" and fat:
            yield from _each_holds(fat, lists)
        elif fat or scope or not (policy.target and uses_nvrtc(release, policy)):
            yield from _one_holds(inside, lists, scope.path if scope else "")
    if not held:
        yield from _no_gpu_code(release, policy)


def check_driver(release: Release, policy: Policy) -> Iterator[Finding]:
    """Of several scopes, one that suits the promised driver is enough."""
    promise = "".join(map(str, version_key(policy.audit.driver)[:1]))
    too_new: dict[str, list[Finding]] = {}
    for item in release.items.values() if promise else ():
        driver, reason = driver_of(item)
        if driver:
            found = too_new.setdefault(policy.alternative_of(item.path, release.top_folder), [])
            if is_newer(driver, promise):
                message = f"needs driver {driver}, but {promise} is promised: {reason}"
                found.append(finding("driver-too-new", item.path, message))
    yield from too_new.pop("", [])
    if all(too_new.values()):
        yield from (each for found in too_new.values() for each in found)


def check_jetson(release: Release, policy: Policy) -> Iterator[Finding]:
    asked = {arch for archs in policy.archs for arch in archs.archs}
    name = f"{release.name} {policy.target}".lower()
    for_jetson = bool(asked and asked <= _JETSON_ARCHS) or bool(
        _JETSON_NAME.search(name) and "thor" not in name and "110" not in asked
    )
    if not for_jetson and not asked & _JETSON_ARCHS:
        return
    for item in release.items.values():
        if not item.binary or item.binary.cpu != "aarch64" or not (toolkits := toolkits_of(item)):
            continue
        if SERVER_ARM in item.mentions:
            evidence = "it names the toolkit's sbsa-linux folder"
        elif policy.toolkit_from_wheels:
            evidence = "NVIDIA's wheels hold that toolkit"
        elif late := sorted(toolkits.intersection(_NEVER_MADE_FOR_ORIN)):
            evidence = f"CUDA {late[0]} has no build for them"
        else:
            continue
        yield finding(
            "jetson-sbsa",
            item.path,
            f"is built for server Arm (sbsa), not for Jetson Orin or older boards: {evidence}",
            "error" if for_jetson or SERVER_ARM in item.mentions else "warning",
        )


def _each_holds(modules: list[Module], lists: Sequence[ArchList]) -> Iterator[Finding]:
    lacking: dict[tuple[str, tuple[str, ...]], list[Module]] = defaultdict(list)
    for module in modules:
        fatbin = _as_loaded(module)
        if missing := min((missing_images(fatbin, archs) for archs in lists), key=len):
            lacking[module.item.path, missing].append(module)
    for (path, missing), faulty in lacking.items():
        count = sum(module.item.path == path for module in modules)
        which = f"{len(faulty)} of its {count} fatbins" if count > 1 else "its fatbin"
        held = sorted_names(name for module in faulty for name in image_names(_as_loaded(module)))
        yield finding(
            "arch-missing",
            path,
            f"no image for {', '.join(missing)} in {which} "
            f"(kernels: {some_of([module.label for module in faulty])}); "
            f"found {', '.join(held)}{_suffix_hint(missing, held)}",
        )


def _one_holds(modules: list[Module], lists: Sequence[ArchList], path: str) -> Iterator[Finding]:
    held = sorted_names(name for module in modules for name in image_names(_as_loaded(module)))
    missing = min(([n for n in wanted_names(archs) if n not in held] for archs in lists), key=len)
    if missing:
        paths = {module.item.path for module in modules}
        yield finding(
            "arch-missing",
            paths.pop() if len(paths) == 1 else path,
            f"no fatbin has an image for {', '.join(missing)}; "
            f"found {', '.join(held)}{_suffix_hint(missing, held)}",
        )


def _as_loaded(module: Module) -> Fatbin:
    """A device link leaves the PTX in the relocatable parts, where the driver finds it."""
    parts = [part for part in module.parts if part.has_kernels and not part.device_runtime]
    shared = [
        image
        for image in (parts[0].images if parts else ())
        if image.kind == "ptx" and all(image.name in image_names(part) for part in parts)
    ]
    return replace(module.fatbin, images=(*module.fatbin.images, *shared))


def _suffix_hint(missing: Sequence[str], held: Sequence[str]) -> str:
    for name in missing:
        if (bare := re.sub(r"(?<=\d)[af]", "", name)) != name and bare in held:
            return f", so {name} lost its suffix on the way to nvcc"
    return ""


def _no_gpu_code(release: Release, policy: Policy) -> Iterator[Finding]:
    if not policy.archs or policy.audit.fatbins == "none" or not policy.no_gpu_code:
        return
    if uses_nvrtc(release, policy) and not policy.has_kernel_sources:
        return
    # A recipe's package of scripts or headers is no failed CUDA build.
    has_code = any(item.binary and item.binary.cpu for item in release.items.values())
    yield finding(
        "no-gpu-code",
        "",
        f"{release.name} holds no GPU kernels, though {policy.archs[0].text} was asked for",
        policy.no_gpu_code if has_code or not policy.target else "warning",
    )
