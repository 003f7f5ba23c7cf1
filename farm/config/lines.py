"""Finds the line of a key in valid TOML. The standard parser keeps no positions."""

import re
import tomllib
from collections import Counter

KeyPath = tuple[str | int, ...]

_TOKEN = re.compile(
    r"""
      \#[^\n]*
    | \"\"\"(?:\\.|[^\\])*?\"{3,5}
    | '''.*?'{3,5}
    | "(?:\\.|[^"\\])*"
    | '[^']*'
    | [\[\]{}=,.\n]
    | [^\s\[\]{}=,.\#"']+
    """,
    re.VERBOSE | re.DOTALL,
)


def line_of(text: str, path: KeyPath) -> int:
    """The line where `path` is first written, or else its nearest parent; 0 for the whole file."""
    lines = _Scanner(text).scan()
    while path and path not in lines:
        path = path[:-1]
    return lines.get(path, 0)


class _Scanner:
    def __init__(self, text: str) -> None:
        tokens: list[tuple[str, int]] = []
        line = 1
        for token in _TOKEN.findall(f"{text}\n"):
            if not token.startswith("#"):
                tokens.append((token, line))
            line += token.count("\n")
        self._tokens = tokens[::-1]
        self._lines: dict[KeyPath, int] = {}
        self._lengths: Counter[KeyPath] = Counter()  # of the arrays of tables

    def scan(self) -> dict[KeyPath, int]:
        table: KeyPath = ()
        while self._tokens:
            if self._accept("["):
                table = self._header()
            elif not self._accept("\n"):
                self._pair(table)
        return self._lines

    def _accept(self, token: str) -> bool:
        found = self._tokens[-1][0] == token
        if found:
            self._tokens.pop()
        return found

    def _note(self, path: KeyPath) -> KeyPath:
        self._lines.setdefault(path, self._tokens[-1][1])
        return path

    def _key(self, path: KeyPath) -> KeyPath:
        while True:
            name = self._tokens.pop()[0]
            path = self._note((*path, next(iter(tomllib.loads(f"{name} = 0")))))
            if not self._accept("."):
                return path
            if path in self._lengths:
                path = (*path, self._lengths[path] - 1)

    def _header(self) -> KeyPath:
        is_array = self._accept("[")
        path = self._key(())
        self._accept("]")
        if is_array:
            self._accept("]")
            self._lengths[path] += 1
            path = self._note((*path, self._lengths[path] - 1))
        return path

    def _pair(self, table: KeyPath) -> None:
        path = self._key(table)
        self._accept("=")
        self._value(path)

    def _value(self, path: KeyPath) -> None:
        if self._accept("{"):
            while not self._accept("}"):
                if not (self._accept(",") or self._accept("\n")):
                    self._pair(path)
        elif self._accept("["):
            index = 0
            while not self._accept("]"):
                if not (self._accept(",") or self._accept("\n")):
                    self._value(self._note((*path, index)))
                    index += 1
        else:
            while self._tokens[-1][0] not in (",", "]", "}", "\n"):
                self._tokens.pop()
