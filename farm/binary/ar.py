"""The members of a static library."""

from collections.abc import Iterator

from farm.binary.span import Damaged, Span

MAGIC = b"!<arch>\n"
_HEADER_SIZE = 60
_INDEXES = (b"/", b"//", b"/SYM64/")


def ar_members(library: Span) -> Iterator[Span]:
    offset = len(MAGIC)
    last = 0  # where the index says that its last member starts
    while offset < library.size:
        name, size, end = library.unpack("16s32x10s2s", offset, "a member of the static library")
        if end != b"`\n" or not size.strip().isdigit():
            raise Damaged(f"the static library has a damaged header at byte {offset}")
        member = library.part(offset + _HEADER_SIZE, int(size), "a member of the static library")
        if name.rstrip() == b"/" and offset == len(MAGIC):
            (count,) = member.unpack(">I", 0, "the library's index")
            last = max(member.table(">I", 4, count, "the library's index"), default=(0,))[0]
        elif name.rstrip() not in _INDEXES:
            yield member
        offset += _HEADER_SIZE + member.size + member.size % 2
    if last >= library.size:
        raise Damaged("cut off: the static library's index names members past its end")
