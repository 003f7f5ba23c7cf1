"""Which GPU runs which code."""

from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from farm.cuda.archs import split_arch

_THOR_BEFORE_CUDA_13 = 101  # since renamed 110; it was never of one family with 100 and 103


class Generation(Struct, frozen=True):
    arch: str
    name: str
    products: tuple[str, ...] = ()
    cpu: str = ""  # the only CPU that it is found beside


@cache
def generations() -> tuple[Generation, ...]:
    table = Path(__file__).with_name("gpus.toml").read_bytes()
    return msgspec.toml.decode(table, type=dict[str, tuple[Generation, ...]])["generation"]


def runs_on(kind: str, arch: str, gpu_arch: str) -> bool:
    """Whether an image ("sass", "ptx" or "lto") for `arch` ("90a") runs on a GPU ("90")."""
    if kind not in ("sass", "ptx", "lto"):
        return False
    number, suffix = split_arch(arch)
    gpu = split_arch(gpu_arch)[0]
    if suffix == "a":
        return gpu == number
    if kind == "sass" or suffix == "f":
        return gpu >= number and _family(gpu) == _family(number)
    return gpu >= number


def _family(number: int) -> int:
    return number if number == _THOR_BEFORE_CUDA_13 else number // 10
