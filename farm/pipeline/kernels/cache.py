"""Reusing a compile when no file that it read has changed.

Which files those are is known only afterwards. So the compile's own key leads to the list of what
it read last time, and that list with today's contents leads to the result.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from farm.jobs.job import Context
from farm.jobs.links import real_path
from farm.jobs.outcome import Outcome, facts_of
from farm.jobs.tree import Entry, Tree
from farm.pipeline.keys import digest

_PROBE = re.compile(rb"__has_include(?:_next)?\s*\(\s*(?:[<\"]([^>\"]+)|(\w))")
_ANY_NAME = "*"


class Reading(Struct, frozen=True):
    """What one compile read."""

    inside: dict[str, str]  # files of the source, with their hashes
    outside: dict[str, str]  # the node's own headers, with their checksums
    sought: tuple[str, ...]  # names that `__has_include` asked for


class SourceIndex:
    def __init__(self, tree: Tree) -> None:
        self._entries = {entry.path: entry for entry in tree}
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in self._entries:
            self._by_name[posixpath.basename(path)].append(path)
        self._sought: dict[str, set[str]] = {}

    def file(self, path: str) -> Entry | None:
        """Follows links, as the compiler did."""
        real = real_path(path, lambda at: e.target if (e := self._entries.get(at)) else None)
        return None if real is None else self._entries.get(real)

    def content(self, path: str) -> str:
        entry = self.file(path)
        return entry.content if entry else ""

    def namesakes(self, names: Iterable[str]) -> list[str]:
        """A new file by one of these names could come earlier on the include path."""
        names = {posixpath.basename(name) for name in names}
        if _ANY_NAME in names:
            return list(self._entries)
        return sorted(path for name in names for path in self._by_name.get(name, ()))

    def sought_by(self, context: Context, sha256: str) -> set[str]:
        if sha256 not in self._sought:
            found = _PROBE.findall(context.blobs.path(sha256).read_bytes())
            self._sought[sha256] = {name.decode(errors="replace") or _ANY_NAME for name, _ in found}
        return self._sought[sha256]


def last_reading(context: Context, key: str) -> Reading | None:
    kept = context.cache.get(f"read/{key}")
    return kept.read(Reading) if kept else None


def look_up(
    context: Context, key: str, parts: Tree, source: SourceIndex, headers: Mapping[str, str]
) -> Outcome | str:
    """The outcome to reuse, or why there is none.

    `parts` are what other jobs made for this one, and `headers` the node's checksums today.
    """
    last = last_reading(context, key)
    if last is None:
        return "not compiled before with these flags, variables, archs and toolchain"
    now = replace(
        last,
        inside={path: source.content(path) for path in last.inside},
        outside={path: headers.get(path, "") for path in last.outside},
    )
    if kept := context.cache.get(_result_key(key, parts, now, source)):
        return replace(kept, cached=True)
    before, after = last.inside | last.outside, now.inside | now.outside
    if changed := [path for path in before if before[path] != after[path]]:
        return f"{changed[0]} changed" + f", and {len(changed) - 1} more" * (len(changed) > 1)
    if parts:
        return "its shards changed"
    return "a file by the name of one of its headers came or went, or the cache no longer has it"


def keep(
    context: Context,
    key: str,
    parts: Tree,
    source: SourceIndex,
    outcome: Outcome,
    inside: Iterable[str],
    outside: Mapping[str, str],
) -> None:
    contents = {path: source.content(path) for path in inside}
    if not all(contents.values()):
        return  # it read something that no key can cover
    sought = {name for sha256 in contents.values() for name in source.sought_by(context, sha256)}
    reading = Reading(contents, dict(outside), tuple(sorted(sought)))
    context.cache.put(_result_key(key, parts, reading, source), outcome)
    context.cache.put(f"read/{key}", Outcome("passed", facts=facts_of(reading)))


def checksums(lines: Iterable[str]) -> dict[str, str]:
    """By path, from the output of cksum."""
    parts = (line.split(" ", 2) for line in lines)
    return {part[2]: f"{part[0]} {part[1]}" for part in parts if len(part) == 3}


def _result_key(key: str, parts: Tree, reading: Reading, source: SourceIndex) -> str:
    rivals = source.namesakes([*reading.inside, *reading.outside, *reading.sought])
    return f"shard/{digest(key, parts, reading, rivals)}"
