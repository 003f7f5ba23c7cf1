"""A log's lines as HTML, keeping their terminal colours as classes."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from markupsafe import Markup, escape
from rich.ansi import AnsiDecoder
from rich.color import ColorSystem
from rich.style import Style

from farm.text import printable

_STYLE_CODE = re.compile(r"(\x1b\[[0-9;]{0,64}m)")


def coloured(lines: Iterable[bytes], marked: str = "") -> Iterator[Markup]:
    """A colour lasts from line to line, as in a terminal. Text equal to `marked` stands out."""
    style, classes = Style.null(), ""
    mark = re.compile(f"({re.escape(marked)})", re.IGNORECASE) if marked else None
    for line in lines:
        shown = line.rstrip(b"\r\n").rpartition(b"\r")[2].decode(errors="replace")
        parts = []
        for index, piece in enumerate(_STYLE_CODE.split(shown)):
            if index % 2:
                style, classes = _after(style, piece)
            elif text := _marked(printable(piece), mark):
                parts.append(f'<span class="{classes}">{text}</span>' if classes else text)
        yield Markup("".join(parts))


def _marked(text: str, mark: re.Pattern[str] | None) -> str:
    pieces = mark.split(text) if mark else [text]
    return "".join(
        f"<mark>{escape(piece)}</mark>" if index % 2 else escape(piece)
        for index, piece in enumerate(pieces)
    )


@lru_cache(maxsize=1024)
def _after(style: Style, code: str) -> tuple[Style, str]:
    decoder = AnsiDecoder()
    decoder.style = style
    decoder.decode_line("\x1b[0m" if code == "\x1b[m" else code)
    return decoder.style, _classes(decoder.style)


def _classes(style: Style) -> str:
    names = [name for name in ("bold", "dim", "italic", "underline") if getattr(style, name)]
    for prefix, colour in (("fg", style.color), ("bg", style.bgcolor)):
        if colour and (number := colour.downgrade(ColorSystem.STANDARD).number) is not None:
            names.append(f"{prefix}{number % 8}")
    return " ".join(names)
