"""Dotted version numbers, as toolkits, drivers and glibc have them."""

import re
from collections.abc import Iterable


def version_key(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"[0-9]{1,9}", version))


def newest(versions: Iterable[str | None]) -> str | None:
    return max(filter(None, versions), key=version_key, default=None)


def is_newer(version: str | None, than: str | None) -> bool:
    """False when either is unknown."""
    return bool(version and than and version_key(version) > version_key(than))
