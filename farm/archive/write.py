"""Packs a tree. The same tree and time give the same bytes, whatever the number of cores."""

import hashlib
import os
import tarfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Literal

from msgspec import Struct

from farm.archive.compress import gzipped, zstd_compressed
from farm.archive.member import CHUNK
from farm.archive.zip_layout import zip_pieces
from farm.errors import StoreError
from farm.jobs.tree import Blobs, Entry, Tree

Format = Literal["tar.gz", "zip", "tar.zst"]

_MAX_THREADS = 16
_TAR_KINDS = {
    "file": (tarfile.REGTYPE, 0o644),
    "program": (tarfile.REGTYPE, 0o755),
    "link": (tarfile.SYMTYPE, 0o777),
    "folder": (tarfile.DIRTYPE, 0o755),
}


class Written(Struct, frozen=True):
    sha256: str
    size: int


def write_archive(
    tree: Tree, blobs: Blobs, file: Path, format: Format, epoch: int = 0, *, threads: int = 0
) -> Written:
    """Each blob is checked as it is read, and the archive is hashed as it is written."""
    threads = threads or min(os.cpu_count() or 1, _MAX_THREADS)
    entries, content = _with_folders(tree), partial(_verified, blobs)
    if format == "zip":
        pieces = zip_pieces(entries, content, epoch, threads)
    else:
        compress = gzipped if format == "tar.gz" else zstd_compressed
        pieces = compress(_tar_pieces(entries, content, epoch), threads)
    digest, size = hashlib.sha256(), 0
    try:
        with file.open("wb") as archive:
            for piece in pieces:
                digest.update(piece)
                size += archive.write(piece)
    except BaseException:
        file.unlink(missing_ok=True)
        raise
    return Written(digest.hexdigest(), size)


def _with_folders(tree: Tree) -> list[Entry]:
    """Each folder comes just before what it holds."""
    folders = {str(parent) for entry in tree for parent in PurePosixPath(entry.path).parents[:-1]}
    whole = Tree.of([*(Entry(folder, "folder") for folder in folders), *tree])
    return sorted(whole, key=lambda entry: entry.path.split("/"))


def _verified(blobs: Blobs, entry: Entry) -> Iterator[bytes]:
    blob, digest, size = blobs.path(entry.content), hashlib.sha256(), 0
    if blob.exists():
        with blob.open("rb") as file:
            while piece := file.read(CHUNK):
                digest.update(piece)
                size += len(piece)
                yield piece
    if (digest.hexdigest(), size) != (entry.content, entry.size):
        blob.unlink(missing_ok=True)  # so that the next good copy takes its place
        raise StoreError(
            f"the store's copy of {entry.path} is missing or damaged",
            where=str(blob),
            fix="run `farm build` again, which makes it anew",
        )


def _tar_pieces(
    entries: Iterable[Entry], content: Callable[[Entry], Iterable[bytes]], epoch: int
) -> Iterator[bytes]:
    for entry in entries:
        info = tarfile.TarInfo(entry.path)
        info.type, info.mode = _TAR_KINDS[entry.kind]
        info.mtime = epoch
        info.size = entry.size if entry.is_file else 0
        info.linkname = entry.content if entry.kind == "link" else ""
        yield info.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")
        if entry.is_file:
            yield from content(entry)
            yield bytes(-entry.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)
