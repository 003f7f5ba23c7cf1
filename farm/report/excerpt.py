"""The few lines of a log that explain a failure, at the same cost for a log of any size."""

import os
import re
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from farm.report.model import LogLine
from farm.text import printable

_HEAD, _TAIL = 1 << 20, 2 << 20  # the bytes searched at each end
_TELLING_LINES, _BEFORE, _AFTER, _LAST_LINES = 4, 1, 3, 10
_LINE_BYTES = 500
_TELLING = re.compile(
    rb"error(?:\[\w+\]| #[-\w]+)?(?:\x1b\[[\d;]*[mk])* ?:|fatal[ :]|cmake error"
    rb"|undefined (?:reference|symbol)|cannot (?:open|find|read|load)"
    rb"|no such file|command not found|no kernel image|illegal instruction"
    rb"|segmentation fault|out of memory|no space left|permission denied|panicked at|traceback \("
)

_Lines = list[tuple[int, bytes]]


def excerpt(log: Path) -> tuple[LogLine, ...]:
    """The first lines that name an error, each with its context, and then the last lines."""
    try:
        with log.open("rb") as file:
            length = os.fstat(file.fileno()).st_size
            if length <= _HEAD + _TAIL:
                windows = [_window(file, 0, length)]
            else:
                windows = [_window(file, 0, _HEAD), _window(file, length - _TAIL, _TAIL)]
    except OSError:
        return ()
    chosen = {offset: (line, False) for offset, line in windows[-1][-_LAST_LINES:]}
    for lines in windows:
        telling = (i for i, (_, line) in enumerate(lines) if _TELLING.search(line[:2000].lower()))
        for index in islice(telling, _TELLING_LINES):
            for offset, line in lines[max(index - _BEFORE, 0) : index + _AFTER + 1]:
                chosen.setdefault(offset, (line, False))
            chosen[lines[index][0]] = (lines[index][1], True)
    excerpted, follows = [], 0
    for offset, (line, names_error) in sorted(chosen.items()):
        excerpted.append(
            LogLine(offset=offset, text=_text(line), telling=names_error, gap=offset != follows)
        )
        follows = offset + len(line) + 1
    return tuple(excerpted)


def _window(file: BinaryIO, start: int, length: int) -> _Lines:
    file.seek(start)
    data = file.read(length).rstrip(b"\n")
    lines = []
    for line in data.split(b"\n") if data else ():
        lines.append((start, line))
        start += len(line) + 1
    return lines


def _text(line: bytes) -> str:
    shown = line.rstrip(b"\r").rpartition(b"\r")[2]  # what a progress bar left on the screen
    text = printable(shown[:_LINE_BYTES].decode(errors="replace"))
    return f"{text} …" if len(shown) > _LINE_BYTES else text
