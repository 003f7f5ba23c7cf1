"""The oldest glibc and libstdc++ that a binary loads with, and who ships them."""

import re
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from farm.binary.linkage import Linkage
from farm.cuda.versions import is_newer, newest

_NAMED_VERSIONS = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}


class Floors(Struct, frozen=True):
    glibc: str | None = None
    glibcxx: str | None = None
    cxxabi: str | None = None

    def libstdcxx_above(self, host: "Floors") -> str:
        """The symbol version that `host` lacks, if any."""
        if is_newer(self.glibcxx, host.glibcxx):
            return f"GLIBCXX_{self.glibcxx}"
        return f"CXXABI_{self.cxxabi}" if is_newer(self.cxxabi, host.cxxabi) else ""


class Distribution(Floors, frozen=True, kw_only=True):
    name: str


@cache
def _distributions() -> tuple[Distribution, ...]:
    table = Path(__file__).with_name("distributions.toml").read_bytes()
    return msgspec.toml.decode(table, type=dict[str, tuple[Distribution, ...]])["distribution"]


def floors_of(linkages: Iterable[Linkage], bundled: Collection[str]) -> Floors:
    """A library that comes with the release asks nothing of the host."""
    asked = {
        _NAMED_VERSIONS.get(version, version)
        for linkage in linkages
        for library, version in linkage.versions
        if library not in bundled
    }

    def floor(family: str) -> str | None:
        found = (re.fullmatch(rf"{family}_([0-9.]+)", version) for version in asked)
        return newest(match[1] for match in found if match)

    return Floors(floor("GLIBC"), floor("GLIBCXX"), floor("CXXABI"))


def distributions_meeting(floors: Floors) -> tuple[str, ...]:
    return tuple(
        each.name
        for each in _distributions()
        if not is_newer(floors.glibc, each.glibc) and not floors.libstdcxx_above(each)
    )


def oldest_distribution_with(glibc: str) -> Distribution | None:
    return next((each for each in _distributions() if not is_newer(glibc, each.glibc)), None)
