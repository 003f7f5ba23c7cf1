import os

import pytest

from farm.errors import UsageError
from farm.jobs.outcome import Outcome
from farm.jobs.tree import Tree
from farm.store.cache import StoreCache
from farm.store.home import Store


@pytest.fixture
def store():
    return Store()


def put(store, key, *contents):
    entries = [store.blobs.add_bytes(data, f"f{i}") for i, data in enumerate(contents)]
    outcome = Outcome("passed", outputs=Tree.of(entries), facts={"key": key})
    store.cache.put(key, outcome)
    return outcome


def damage(store, outcome, *, unnoticed=False):
    blob = store.blobs.path(outcome.outputs.entries[0].content)
    before = blob.stat()
    blob.chmod(0o644)
    blob.write_bytes(b"?" * before.st_size)
    os.utime(blob, (before.st_atime, before.st_mtime + (0 if unnoticed else 60)))


def test_an_entry_comes_back_in_another_process(store):
    outcome = put(store, "a", b"code")

    assert Store().cache.get("a") == outcome
    assert store.cache.get("b") is None


def test_a_damaged_or_missing_file_is_a_miss(store):
    damage(store, put(store, "damaged", b"one"), unnoticed=True)
    store.blobs.path(put(store, "missing", b"two").outputs.entries[0].content).unlink()

    assert store.cache.get("damaged") is None
    assert store.cache.get("missing") is None
    assert store.cache.blobs() == set()


def test_a_download_is_hashed_again_only_if_its_file_was_touched(store):
    outcome = put(store, "download/toolkit", b"large")
    damage(store, outcome, unnoticed=True)
    assert store.cache.get("download/toolkit") == outcome

    damage(store, outcome)
    assert store.cache.get("download/toolkit") is None


def test_a_run_that_may_not_read_still_gets_downloads(store):
    put(store, "shard", b"a")
    put(store, "download/x", b"b")
    limited = StoreCache(store.database, store.blobs, read=False)

    assert limited.get("shard") is None
    assert limited.get("download/x")


def test_the_least_recently_used_go_first_and_shared_files_count_once(store, monkeypatch):
    for key in "abc":
        put(store, key, key.encode() * 100, b"shared" * 100)
    store.cache.get("a")
    assert store.cache.size() == 900
    assert store.cache.evict() == 0

    monkeypatch.setenv("FARM_CACHE_SIZE", "800")
    assert store.cache.evict() == 1
    assert [key for key in "abc" if store.cache.get(key)] == ["a", "c"]


def test_a_bad_limit_names_its_variable(store, monkeypatch):
    monkeypatch.setenv("FARM_CACHE_SIZE", "plenty")

    with pytest.raises(UsageError, match="FARM_CACHE_SIZE: 'plenty' is not a size"):
        store.cache.evict()
