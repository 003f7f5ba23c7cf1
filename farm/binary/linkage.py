"""What an ELF program or library asks of the loader."""

from array import array
from collections.abc import Iterator

from msgspec import Struct

from farm.binary import elf
from farm.binary.span import Damaged, text_at

_DT_NEEDED, _DT_STRTAB, _DT_STRSZ, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 5, 10, 14, 15, 29
_DT_VERSYM, _DT_FLAGS_1, _DT_VERNEED = 0x6FFFFFF0, 0x6FFFFFFB, 0x6FFFFFFE
_DF_1_PIE = 0x08000000
_VER_FLG_WEAK = 2
_STB_GLOBAL = 1
_X86_ISA_NEEDED = b"\x02\x80\x00\xc0\x04\x00\x00\x00"  # the property's type and size
_MOST_ENTRIES = 4096


class Linkage(Struct, frozen=True, kw_only=True):
    is_program: bool
    interpreter: str = ""
    soname: str = ""
    needed: tuple[str, ...] = ()
    search_path: tuple[str, ...] = ()  # RUNPATH, or else RPATH
    path_is_inherited: bool = False  # an RPATH, which also serves the libraries that it loads
    versions: tuple[tuple[str, str], ...] = ()  # ("libc.so.6", "GLIBC_2.34")
    # Symbols it cannot do without, each with the library that its version names, if any.
    imports: tuple[tuple[str, str], ...] = ()
    exports: "array[int] | tuple[()]" = ()  # `hash` of each name; the names would fill memory
    page_size: int = 0  # the largest on which it loads
    executable_stack: bool | None = False  # None: the file does not say
    x86_level: int = 0  # 3 if the loader is told to insist on x86-64-v3


def read_linkage(file: elf.Elf) -> Linkage:
    loads = [segment for segment in file.segments if segment.type == elf.PT_LOAD]
    for segment in loads:
        if segment.size:
            file.span.part(segment.offset, segment.size, "an ELF segment")
    entries = list(_dynamic_entries(file))
    tags = dict(entries)
    strings = b""
    if _DT_STRTAB in tags:
        strings = file.span.read(file.offset_of(tags[_DT_STRTAB]), tags.get(_DT_STRSZ, 0))
    versions = list(_versions(file, tags[_DT_VERNEED], strings)) if _DT_VERNEED in tags else []
    imports, exports = _symbols(file, tags, {index: library for index, library, _, _ in versions})
    path = tags.get(_DT_RUNPATH, tags.get(_DT_RPATH))
    path_text = "" if path is None else text_at(strings, path)
    interpreter = _segment_bytes(file, elf.PT_INTERP).partition(b"\0")[0].decode(errors="replace")
    stack = file.segment(elf.PT_GNU_STACK)
    return Linkage(
        is_program=file.type == elf.ET_EXEC
        or bool(tags.get(_DT_FLAGS_1, 0) & _DF_1_PIE)
        or (bool(interpreter) and _DT_SONAME not in tags),
        interpreter=interpreter,
        soname=text_at(strings, tags[_DT_SONAME]) if _DT_SONAME in tags else "",
        needed=tuple(text_at(strings, value) for tag, value in entries if tag == _DT_NEEDED),
        search_path=tuple(path_text.split(":")) if path_text else (),
        path_is_inherited=_DT_RUNPATH not in tags,
        versions=tuple((library, name) for _, library, name, weak in versions if not weak),
        imports=imports,
        exports=exports,
        page_size=min((_page_size(segment) for segment in loads), default=0),
        executable_stack=bool(stack.flags & elf.PF_X) if stack else None,
        x86_level=_x86_level(_segment_bytes(file, elf.PT_GNU_PROPERTY)),
    )


def _page_size(segment: elf.Segment) -> int:
    shift = segment.address - segment.offset
    return min(segment.align, shift & -shift) if shift else segment.align


def _segment_bytes(file: elf.Elf, kind: int) -> bytes:
    segment = file.segment(kind)
    return file.span.head(min(segment.size, 4096), segment.offset) if segment else b""


def _x86_level(properties: bytes) -> int:
    _, found, rest = properties.partition(_X86_ISA_NEEDED)
    return (rest[0] & 0xF).bit_length() if found and rest else 0


def _dynamic_entries(file: elf.Elf) -> Iterator[tuple[int, int]]:
    segment = file.segment(elf.PT_DYNAMIC)
    if segment is None or not segment.size:
        return
    count = min(segment.size // (16 if file.wide else 8), _MOST_ENTRIES)
    for tag, value in file.span.table(
        file.layout("WW"), segment.offset, count, "the dynamic table"
    ):
        if not tag:
            return
        yield tag, value


def _versions(file: elf.Elf, address: int, strings: bytes) -> Iterator[tuple[int, str, str, bool]]:
    """Each needed version's index, library and name, and whether it is optional."""
    what = "the table of symbol versions"
    offset, seen = file.offset_of(address), 0
    while True:
        count, library, first, following = file.span.unpack(file.layout("2xHIII"), offset, what)
        seen += count + 1
        if seen > _MOST_ENTRIES:
            raise Damaged(f"{what} is damaged")
        at = offset + first
        for _ in range(count):
            flags, index, name, step = file.span.unpack(file.layout("4xHHII"), at, what)
            weak = bool(flags & _VER_FLG_WEAK)
            yield index, text_at(strings, library), text_at(strings, name), weak
            at += step
        if not following:
            return
        offset += following


def _symbols(
    file: elf.Elf, tags: dict[int, int], libraries: dict[int, str]
) -> tuple[tuple[tuple[str, str], ...], "array[int]"]:
    names, symbols = file.symbols(elf.SHT_DYNSYM)
    imports, exports = [], array("q")
    version_table = file.offset_of(tags[_DT_VERSYM]) if _DT_VERSYM in tags else 0
    for number, symbol in enumerate(symbols):
        if symbol.section:
            exports.append(hash(text_at(names, symbol.name)))
        elif symbol.name and symbol.info >> 4 == _STB_GLOBAL:
            at = version_table + 2 * number
            index = file.span.unpack(file.layout("H"), at, "a version")[0] if version_table else 0
            imports.append((text_at(names, symbol.name), libraries.get(index & 0x7FFF, "")))
    return tuple(imports), exports
