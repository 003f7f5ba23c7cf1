"""Mangled C++ names, made short enough for a table."""

import re

_LENGTH = re.compile(r"L?([0-9]{1,4})")


def plain_name(mangled: str) -> str:
    """Gives "ns::saxpy" for "_ZN2ns5saxpyIfEEvPT_": no template or function arguments."""
    start = re.search(r"(?:^|_)_Z(N?)", mangled)  # nvcc puts a prefix before a static kernel
    if not start:
        return mangled
    parts: list[str] = []
    at = start.end()
    while length := _LENGTH.match(mangled, at):
        at = length.end() + int(length[1])
        parts.append(mangled[length.end() : at])
        if not start[1]:
            break
    named = [part for part in parts if not part.startswith(("_GLOBAL__N", "_INTERNAL"))]
    return "::".join(named) or mangled
