"""Plain tables, which read well in a terminal and in a pipe."""

from collections.abc import Sequence

import click


def print_columns(head: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [head, *([_plain(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def _plain(cell: object) -> str:
    text = " ".join(str("" if cell is None else cell).split())
    return "".join(character if character.isprintable() else "?" for character in text) or "-"
