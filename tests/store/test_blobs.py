import pytest

from farm.errors import StoreError
from farm.jobs.tree import Tree
from farm.store.home import Store


def test_a_folder_comes_back_with_its_modes_links_and_empty_folders(project, tmp_path):
    project.write("bin/app", "#!/bin/sh", program=True)
    (project.folder / "empty").mkdir()
    (project.folder / "link").symlink_to("bin/app")
    blobs = Store().blobs

    tree = blobs.add_folder(project.folder)
    blobs.checkout(tree, tmp_path / "copy")

    assert [entry.kind for entry in tree] == ["program", "folder", "link"]
    assert blobs.add_folder(tmp_path / "copy") == tree


def test_a_damaged_blob_is_never_handed_out(tmp_path):
    blobs = Store().blobs
    entry = blobs.add_bytes(b"good", "file")
    blobs.path(entry.content).chmod(0o644)
    blobs.path(entry.content).write_bytes(b"evil")

    with pytest.raises(StoreError, match="missing or damaged"):
        blobs.checkout(Tree.of([entry]), tmp_path / "copy")

    assert not (tmp_path / "copy/file").exists()
    assert not blobs.has(entry.content)
