"""Bringing a job's outputs into the store. Nothing that the node says is taken on trust."""

import hashlib
import io
import re
import tarfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, Any

from msgspec.structs import replace

from farm.errors import Fault, ProjectError
from farm.jobs.tree import Entry, Tree
from farm.nodes import tars
from farm.nodes.session import Payload
from farm.nodes.shell import Shell
from farm.store.blobs import BlobStore

_CHUNK = 1 << 18
_PATIENCE = 3600


def download_outputs(shell: Shell, blobs: BlobStore, folder: str) -> Tree:
    with shell.session("bulk") as session:
        session.ask("farm_list_outputs", [folder])
        listing = b"".join(session.answer(_PATIENCE))
        tree = read_listing(listing.split(f"{session.mark}:".encode())) if listing else Tree()
    if hashes := {entry.content for entry in tree if entry.is_file}:
        links = tars.output_links(f"{folder.removeprefix(f'{shell.root}/')}/out", tree)
        wanted = {sha256 for sha256 in hashes if not blobs.verify(sha256)}
        if damaged := _fetch(shell, blobs, links, wanted):
            # It may be the cache's older copy that is damaged, and not the job's own.
            for sha256 in damaged:
                shell.call("farm_discard_blob", sha256)
            if _fetch(shell, blobs, links, damaged):
                raise Fault("an output did not match its hash on arrival", where=shell.name)
    return Tree.of(
        replace(entry, size=blobs.path(entry.content).stat().st_size) if entry.is_file else entry
        for entry in tree
    )


def read_listing(lists: list[bytes]) -> Tree:
    """The five lists of `farm_list_outputs`."""
    try:
        files, programs, folders, links = (lists[n].decode().split("\0")[:-1] for n in (0, 2, 3, 4))
        hashes = [line.lstrip(b"\\")[:64].decode() for line in lists[1].split(b"\n")[:-1]]
        runnable = set(programs)
        entries = [
            Entry(path, "program" if path in runnable else "file", sha256)
            for path, sha256 in zip(files, hashes, strict=True)
        ]
        entries += [Entry(path, "folder") for path in folders]
        entries += [Entry(p, "link", to) for p, to in zip(links[::2], links[1::2], strict=True)]
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 40) : error.end + 20].replace(b"\0", b" ")
        raise ProjectError(f"an output's name is not UTF-8: {near!r}", fix="rename it") from error
    except (ValueError, IndexError) as error:
        raise Fault("the list of outputs arrived damaged") from error
    tree = Tree.of(entry.at(entry.path.removeprefix("./")) for entry in entries)
    paths = {entry.path for entry in tree}
    for entry in tree:
        if (
            {"", ".", ".."} & set(entry.path.split("/"))
            or any(str(parent) in paths for parent in PurePosixPath(entry.path).parents)
            or (entry.is_file and not re.fullmatch(r"[0-9a-f]{64}", entry.content))
        ):
            raise Fault(f"the node listed an output that cannot be: {entry.path!r}")
    return tree


def _fetch(shell: Shell, blobs: BlobStore, links: bytes, wanted: set[str]) -> set[str]:
    """Gives those of `wanted` that did not arrive intact."""
    missing = set(wanted)
    with shell.session("bulk") as session:
        session.ask("farm_send_blobs", sorted(wanted), Payload(len(links), [links]))
        answer = session.answer(_PATIENCE)
        try:
            with tarfile.open(fileobj=_Stream(answer), mode="r|", bufsize=_CHUNK) as archive:
                for member in archive:
                    content = archive.extractfile(member) if member.isfile() else None
                    if content and member.name in missing and _keep(blobs, content, member.name):
                        missing.remove(member.name)
        except tarfile.TarError:
            pass  # an empty or damaged answer leaves files missing, which the caller sees
        for _rest in answer:
            pass
    return missing


def _keep(blobs: BlobStore, content: IO[bytes], sha256: str) -> bool:
    temporary, digest = blobs.temporary(), hashlib.sha256()
    try:
        with temporary.open("wb") as file:
            while chunk := content.read(_CHUNK):
                digest.update(chunk)
                file.write(chunk)
        if intact := digest.hexdigest() == sha256:
            blobs.adopt(temporary, sha256)
        return intact
    finally:
        temporary.unlink(missing_ok=True)


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = b""

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or next(self._chunks, b"")
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
