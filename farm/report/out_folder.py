"""A folder that farm shares with its user: it replaces its own earlier files, and no others."""

import fcntl
import filecmp
import itertools
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from farm.errors import FarmError

MANIFEST = ".farm-files.json"
_STAGE = ".farm-incoming"


class _Manifest(Struct, frozen=True):
    files: tuple[str, ...] = ()


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Gives an empty stage to fill. Only once it is whole does anything in `folder` change."""
    stage = folder / _STAGE
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder):
            shutil.rmtree(stage, ignore_errors=True)
            stage.mkdir()
            try:
                yield stage
                _swap(stage, folder)
            finally:
                shutil.rmtree(stage, ignore_errors=True)
    except OSError as error:
        raise FarmError(
            f"cannot write the run's files here: {error.strerror}",
            where=str(folder),
            fix="they are safe in the store; `farm report --out DIR` writes them again",
        ) from error


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network disks have no locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _swap(stage: Path, folder: Path) -> None:
    new = [file.relative_to(stage).as_posix() for file in stage.rglob("*") if file.is_file()]
    old = written_files(folder)
    reports = [name for name in new if name.startswith("report.")]
    # Stale reports go first and new ones come last, so that none describes other files.
    for name in sorted(old, key=lambda name: name not in reports):
        if name in reports or name not in new:
            _remove(folder, name)
    for name in set(new) - old:
        _keep_aside(folder / name, stage / name)
    # Written before the files, so that those of an interrupted swap are still known as farm's.
    (stage / MANIFEST).write_bytes(msgspec.json.encode(_Manifest(tuple(sorted(new)))))
    for name in (MANIFEST, *sorted(new, key=lambda name: name in reports)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(stage / name, folder / name)


def written_files(folder: Path) -> set[str]:
    """Those that farm left there. A manifest is not trusted to name only what is inside."""
    try:
        manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=_Manifest)
    except (FileNotFoundError, msgspec.DecodeError):
        return set()
    inside = folder.resolve()
    return {
        name
        for name in manifest.files
        if "\0" not in name
        and (folder / name).parent.resolve().is_relative_to(inside)
        and (folder / name).is_file()
    }


def _remove(folder: Path, name: str) -> None:
    (folder / name).unlink(missing_ok=True)
    with suppress(OSError):  # at the first folder that still holds something
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()


def _keep_aside(theirs: Path, ours: Path) -> None:
    if not os.path.lexists(theirs) or (
        theirs.is_file() and filecmp.cmp(theirs, ours, shallow=False)
    ):
        return
    names = (theirs.with_name(f"{theirs.name}.{number}.bak") for number in itertools.count(1))
    aside = theirs.rename(next(name for name in names if not os.path.lexists(name)))
    print(f"warning: {theirs} is not farm's own, and is now {aside.name}", file=sys.stderr)
