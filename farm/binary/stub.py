"""A shared library that can be linked against but not loaded: it has names, and no code."""

import struct
from collections.abc import Iterable

_MACHINES = {"x86_64": 62, "aarch64": 183}
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_PROGBITS, _STRTAB, _DYNAMIC, _DYNSYM = 1, 3, 6, 11
_ALLOCATED, _EXECUTABLE = 2, 4
_SHARED_OBJECT, _GLOBAL_FUNCTION, _SONAME = 3, 0x12, 14
_TEXT, _STRINGS = 1, 2  # their places among the sections


def stub_library(soname: str, functions: Iterable[str], cpu: str) -> bytes:
    strings = bytearray(1)

    def name(text: str) -> int:
        strings.extend(text.encode() + b"\0")
        return len(strings) - len(text) - 1

    symbols = bytes(_SYMBOL.size) + b"".join(
        _SYMBOL.pack(name(function), _GLOBAL_FUNCTION, 0, _TEXT, _HEADER.size, 0)
        for function in sorted(functions)
    )
    dynamic = struct.pack("<4Q", _SONAME, name(soname), 0, 0)
    # Name, type, flags, link, info, size of an entry, content.
    sections = [
        (name(".text"), _PROGBITS, _ALLOCATED | _EXECUTABLE, 0, 0, 0, bytes(8)),
        (name(".dynstr"), _STRTAB, _ALLOCATED, 0, 0, 0, strings),
        (name(".dynsym"), _DYNSYM, _ALLOCATED, _STRINGS, 1, _SYMBOL.size, symbols),
        (name(".dynamic"), _DYNAMIC, _ALLOCATED, _STRINGS, 0, 16, dynamic),
    ]
    body, table = b"", bytes(_SECTION.size)
    for title, kind, flags, link, info, entry, content in sections:
        place = _HEADER.size + len(body)
        table += _SECTION.pack(title, kind, flags, place, place, len(content), link, info, 8, entry)
        body += bytes(content) + bytes(-len(content) % 8)
    header = _HEADER.pack(
        *(b"\x7fELF\2\1\1", _SHARED_OBJECT, _MACHINES[cpu], 1, 0, 0, _HEADER.size + len(body), 0),
        *(_HEADER.size, 56, 0, _SECTION.size, len(sections) + 1, _STRINGS),
    )
    return header + body + table
