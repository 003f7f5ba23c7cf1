"""Sets of files, named by the hashes of their contents."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, Protocol, Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace


class Entry(Struct, frozen=True, array_like=True):
    """One member of a tree. `content` is a file's SHA-256, or a link's target."""

    path: str
    kind: Literal["file", "program", "link", "folder"]
    content: str = ""
    size: int = 0

    @property
    def is_file(self) -> bool:
        return self.kind in ("file", "program")

    @property
    def target(self) -> str | None:
        return self.content if self.kind == "link" else None

    def at(self, path: str) -> Self:
        return replace(self, path=path)


class Tree(Struct, frozen=True):
    """Entries sorted by relative POSIX path. Only an empty folder needs an entry of its own."""

    entries: tuple[Entry, ...] = ()

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> Self:
        """Of two entries with one path, the later wins."""
        by_path = {entry.path: entry for entry in entries}
        return cls(tuple(by_path[path] for path in sorted(by_path)))

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()

    def get(self, path: str) -> Entry | None:
        return next((entry for entry in self if entry.path == path), None)

    def inside(self, folder: str) -> "Tree":
        """What `folder` holds, with paths relative to it."""
        start = f"{folder}/"
        return Tree(tuple(e.at(e.path[len(start) :]) for e in self if e.path.startswith(start)))

    def under(self, folder: str) -> "Tree":
        """This tree, moved into `folder`."""
        return Tree(tuple(entry.at(f"{folder}/{entry.path}") for entry in self))


class Blobs(Protocol):
    """File contents by SHA-256."""

    def path(self, sha256: str) -> Path: ...

    def has(self, sha256: str) -> bool: ...

    def temporary(self) -> Path:
        """An unused path on the same disk, to be filled and then given to `adopt`."""

    def adopt(self, file: Path, sha256: str) -> None:
        """Move in a file whose hash the caller has just computed."""

    def add_bytes(self, data: bytes, path: str, *, program: bool = False) -> Entry: ...

    def add_file(self, file: Path, path: str) -> Entry:
        """Copy in a file, link or empty folder, as the entry `path`."""

    def add_folder(self, folder: Path) -> Tree: ...

    def checkout(self, tree: Tree, folder: Path) -> None:
        """Write verified copies of the tree's files under `folder`."""
