"""The files of a working tree, less those that git ignores, and their contents in the store."""

import hashlib
import os
import shutil
import stat
import time
from pathlib import Path

import msgspec
from msgspec import Struct

from farm.errors import InputError
from farm.jobs.tree import Entry, Tree
from farm.runs.git import git
from farm.store.home import Store

_OUT_MANIFEST = ".farm-files.json"
_SETTLED = 2  # seconds; a file written more recently could change again within one clock tick


class Listing(Struct, frozen=True):
    paths: tuple[str, ...]
    missing_submodules: tuple[str, ...]


class _Seen(Struct, frozen=True, array_like=True):
    stamp: tuple[int, ...]
    entry: Entry


def list_files(store: Store, folder: Path, *, tracked: bool) -> Listing:
    """`tracked`: the folder is part of a git checkout."""
    paths: list[str] = []
    missing: list[str] = []
    for name in _names(store, folder, tracked):
        name = name.rstrip("/")
        try:
            mode = os.lstat(f"{folder}/{name}").st_mode
        except (FileNotFoundError, NotADirectoryError):
            continue  # deleted, and not yet committed
        if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            paths.append(name)
        elif (folder / name / ".git").exists():
            inner = list_files(store, folder / name, tracked=True)
            paths += [f"{name}/{path}" for path in inner.paths]
            missing += [f"{name}/{path}" for path in inner.missing_submodules]
        elif stat.S_ISDIR(mode) and not any((folder / name).iterdir()):
            missing.append(name)
    left_out = _earlier_output(folder, paths)
    return Listing(tuple(path for path in paths if path not in left_out), tuple(missing))


def store_files(store: Store, folder: Path, paths: list[str]) -> Tree:
    """A file whose size, times and inode are as last time is not read again."""
    memo = store.home / "listings" / hashlib.sha256(bytes(folder)).hexdigest()[:16]
    try:
        before = msgspec.msgpack.decode(memo.read_bytes(), type=dict[str, _Seen])
    except (OSError, msgspec.DecodeError):
        before = {}
    entries, after = [], {}
    for path in paths:
        _refuse_unnameable(folder, path)
        try:
            status = os.lstat(f"{folder}/{path}")
            stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
            seen = before.get(path)
            if not (seen and seen.stamp == stamp and store.blobs.has(seen.entry.content)):
                seen = _Seen(stamp, store.blobs.add_file(folder / path, path))
        except PermissionError as error:
            fix = "make it readable, or have git ignore it"
            raise InputError(str(error.strerror), where=str(folder / path), fix=fix) from error
        entries.append(seen.entry)
        if seen.entry.is_file and status.st_ctime < time.time() - _SETTLED:
            after[path] = seen
    if after != before:
        memo.parent.mkdir(exist_ok=True)
        temporary = store.blobs.temporary()
        temporary.write_bytes(msgspec.msgpack.encode(after))
        temporary.replace(memo)
    return Tree.of(entries)


def _names(store: Store, folder: Path, tracked: bool) -> list[str]:
    if shutil.which("git") is None:
        every = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
        return [str(path.relative_to(folder)) for path in every if ".git" not in path.parts]
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--deduplicate")
    if tracked:
        done = git(folder, *listing)
    else:
        # An empty repository elsewhere lets git apply the folder's .gitignore files.
        empty = store.home / "repos/empty"
        for part in ("objects", "refs"):
            (empty / part).mkdir(parents=True, exist_ok=True)
        if not (empty / "HEAD").exists():
            store.blobs.checkout(
                Tree((store.blobs.add_bytes(b"ref: refs/heads/main\n", "HEAD"),)), empty
            )
        done = git(folder, f"--git-dir={empty}", "--work-tree=.", *listing)
    if done.returncode:
        raise InputError(f"git cannot list the source: {done.stderr.strip()}", where=str(folder))
    return list(filter(None, done.stdout.split("\0")))


def _earlier_output(folder: Path, paths: list[str]) -> set[str]:
    """What farm itself wrote under some --out is not source, even where git does not ignore it."""
    found = set()
    for manifest in (path for path in paths if os.path.basename(path) == _OUT_MANIFEST):
        from farm.report.out_folder import written_files

        out = os.path.dirname(manifest)
        found |= {manifest, *(os.path.join(out, name) for name in written_files(folder / out))}
    return found


def _refuse_unnameable(folder: Path, path: str) -> None:
    try:
        path.encode()
    except UnicodeEncodeError:
        raise InputError(
            f"the name {path!a} is not UTF-8",
            where=str(folder),
            fix="rename the file, or have git ignore it",
        ) from None
