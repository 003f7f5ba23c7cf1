"""Whether a fatbin has the images that were asked for."""

from collections.abc import Iterable

from farm.binary.fatbin import Fatbin
from farm.cuda.archs import ArchList, split_arch


def image_names(fatbin: Fatbin) -> tuple[str, ...]:
    """Spelled "90a" for SASS, "90+PTX" and "90+LTO"."""
    return sorted_names(image.name for image in fatbin.images)


def missing_images(fatbin: Fatbin, archs: ArchList) -> tuple[str, ...]:
    """Each image is demanded exactly. A fatbin with no kernels lacks nothing."""
    if not fatbin.has_kernels:
        return ()
    held = set(image_names(fatbin))
    if fatbin.relocatable:
        # The link that is still to come turns LTO code into SASS.
        held |= {image.arch for image in fatbin.images if image.kind == "lto"}
    return tuple(name for name in wanted_names(archs) if name not in held)


def wanted_names(archs: ArchList) -> tuple[str, ...]:
    return (*archs.sass, *(f"{arch}+PTX" for arch in archs.ptx))


def sorted_names(names: Iterable[str]) -> tuple[str, ...]:
    """Each once: SASS first, and then by arch."""

    def place(name: str) -> tuple[str, tuple[int, str]]:
        arch, _, kind = name.partition("+")
        return kind, split_arch(arch)

    return tuple(sorted(set(names), key=place))
