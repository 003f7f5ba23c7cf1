"""Where the fatbins of an ELF file lie."""

import struct
from collections.abc import Iterator

from msgspec.structs import replace

from farm.binary import elf
from farm.binary.fatbin import Fatbin, embedded_fatbins, packed_fatbins
from farm.binary.span import Damaged, Span

_RELOCATABLE = {".nv_fatbin": False, "__nv_relfatbin": True}
# The record through which the runtime finds a fatbin. Version 2 marks a device link's result.
_LINKED_WRAPPER = struct.pack("<II", 0x466243B1, 2)


def elf_fatbins(file: elf.Elf) -> list[Fatbin]:
    fatbins: list[Fatbin] = []
    offset = 0
    own = [s for s in file.sections if s.name in _RELOCATABLE and s.type != elf.SHT_NOBITS]
    linked = set()
    if file.type != elf.ET_REL and any(_RELOCATABLE[section.name] for section in own):
        linked = {file.span.start + file.offset_of(address) for address in _linked_addresses(file)}
    for section in sorted(own, key=lambda section: section.offset):
        area = file.content(section)
        if section.offset < offset:
            raise Damaged(f"the section {section.name} overlaps another")
        fatbins += embedded_fatbins(file.span.part(offset, section.offset - offset, "a section"))
        fatbins += packed_fatbins(area, relocatable=_RELOCATABLE[section.name], linked=linked)
        offset = section.offset + section.size
    fatbins += embedded_fatbins(file.span.part(offset, file.span.size - offset, "a section"))
    parts = [part for part in fatbins if part.relocatable and not part.device_runtime]
    return [_described_by(parts, fatbin) for fatbin in fatbins]


def around(file: Span, fatbins: list[Fatbin]) -> Iterator[Span]:
    """The parts of a file that are in no fatbin."""
    offset = 0
    for fatbin in fatbins:
        start = fatbin.offset - file.start
        yield file.part(offset, start - offset, "a fatbin")
        offset = start + fatbin.bytes
    yield file.part(offset, file.size - offset, "a fatbin")


def _described_by(parts: list[Fatbin], fatbin: Fatbin) -> Fatbin:
    """A linked fatbin that was too large to look into has the kernels of its parts."""
    if not fatbin.device_linked or not fatbin.has_kernels or fatbin.kernels:
        return fatbin
    return replace(fatbin, kernels=tuple(name for part in parts for name in part.kernels))


def _linked_addresses(file: elf.Elf) -> Iterator[int]:
    section = file.section(".nvFatBinSegment")
    if section is None or not file.wide:
        return
    wrappers = file.content(section)
    offset = 0
    while (offset := wrappers.find(_LINKED_WRAPPER, offset)) >= 0:
        offset += len(_LINKED_WRAPPER)
        (address,) = wrappers.unpack("<Q", offset, "a fatbin's wrapper")
        if address := address or _relocated(file, section.address + offset):
            yield address


def _relocated(file: elf.Elf, place: int) -> int:
    """Some linkers leave a pointer zero, and keep its value only in the relocation."""
    section = file.section(".rela.dyn")
    if section is None:
        return 0
    rows = file.span.table("<Q8xQ", section.offset, section.size // 24, "a relocation table")
    return next((addend for address, addend in rows if address == place), 0)
