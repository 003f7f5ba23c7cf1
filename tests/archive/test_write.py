import hashlib
import os
import random
import subprocess
import zipfile

import pytest

from farm.archive import zip_layout
from farm.archive.read import read_members, unpack
from farm.archive.write import write_archive
from farm.errors import StoreError
from farm.jobs.tree import Entry, Tree
from farm.store.blobs import BlobStore

FORMATS = ["tar.gz", "zip", "tar.zst"]


@pytest.fixture
def blobs(tmp_path):
    return BlobStore(tmp_path / "blobs")


@pytest.fixture
def tree(blobs):
    noise = random.Random(1).randbytes(40_000)
    return Tree.of(
        [
            blobs.add_bytes(b"#!/bin/sh\n", "top/bin/app", program=True),
            blobs.add_bytes(noise * 90, "top/lib/libbig.so.1"),
            blobs.add_bytes(bytes(1 << 20), "top/one-block"),
            blobs.add_bytes(b"", "top/empty"),
            blobs.add_bytes(b"long", f"top/{'deep/' * 30}na\u00efve name.txt"),
            Entry("top/lib/libbig.so", "link", "libbig.so.1"),
            Entry("top/var", "folder"),
        ]
    )


def unpack_with_system_tool(archive, format, folder):
    command = (
        ["unzip", "-q", archive, "-d", folder]
        if format == "zip"
        else ["tar", "-xf", archive, "-C", folder]
    )
    folder.mkdir()
    subprocess.run(command, check=True, env=os.environ | {"LC_ALL": "C.UTF-8"})


@pytest.mark.parametrize("format", FORMATS)
def test_both_we_and_the_system_tools_get_the_tree_back(format, tree, blobs, tmp_path):
    archive = tmp_path / "archive"
    written = write_archive(tree, blobs, archive, format, 1_700_000_000)

    assert written.sha256 == hashlib.sha256(archive.read_bytes()).hexdigest()
    assert written.size == archive.stat().st_size
    unpack(archive, tmp_path / "ours")
    unpack_with_system_tool(archive, format, tmp_path / "theirs")
    assert blobs.add_folder(tmp_path / "ours") == tree
    assert blobs.add_folder(tmp_path / "theirs") == tree
    assert abs((tmp_path / "theirs/top/bin/app").stat().st_mtime - 1_700_000_000) < 86400


@pytest.mark.parametrize("format", FORMATS)
def test_the_bytes_do_not_depend_on_the_number_of_cores(format, tree, blobs, tmp_path):
    # Enough for several of zstd's jobs.
    tree = Tree.of([*tree, blobs.add_bytes(random.Random(2).randbytes(9000) * 4000, "top/large")])
    results = {write_archive(tree, blobs, tmp_path / "a", format, threads=n) for n in (1, 2, 5)}
    assert len(results) == 1


def test_zip64_records_are_read_by_others(tree, blobs, tmp_path, monkeypatch):
    monkeypatch.setattr(zip_layout, "_WIDE", 1000)
    archive = tmp_path / "wide.zip"
    write_archive(tree, blobs, archive, "zip")

    assert b"PK\x06\x06" in archive.read_bytes()
    assert zipfile.ZipFile(archive).testzip() is None
    unpack_with_system_tool(archive, "zip", tmp_path / "theirs")
    assert blobs.add_folder(tmp_path / "theirs") == tree
    assert {member.path for member in read_members(archive)} >= {entry.path for entry in tree}


@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_blob_is_never_packed(format, tree, blobs, tmp_path):
    blob = blobs.path(tree.get("top/bin/app").content)
    blob.chmod(0o644)
    blob.write_bytes(b"#!/bin/rm\n")

    with pytest.raises(StoreError, match="top/bin/app is missing or damaged"):
        write_archive(tree, blobs, tmp_path / "archive", format)
    assert not (tmp_path / "archive").exists()
