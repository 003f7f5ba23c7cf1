import time

import pytest

from farm.jobs.outcome import Outcome
from farm.jobs.tree import Tree
from farm.ops import retention
from farm.ops.retention import Limits, collect_garbage
from farm.report.files import load_report
from farm.runs.inputs import load_inputs
from farm.store.home import Store
from farm.store.lock import run_lock
from farm.store.nightlies import Nightlies
from farm.store.releases import Releases
from tests.ops.hello import RECIPE
from tests.rigs.sandbox import wait_until

DAY = 86400
NOTHING = Limits(age=0, runs=0, size=0)


@pytest.fixture
def later(monkeypatch):
    """No file is young any more, and the cache holds none."""
    monkeypatch.setattr(retention, "YOUNG", -1)
    monkeypatch.setenv("FARM_CACHE_SIZE", "0")


def kept(store):
    return sorted(record.id for record in store.runs.latest())


def add_run(store, verdict="ready", project="hello"):
    run = store.runs.create(project=project, version="1", commit="", trigger="manual", folder="/p")
    if verdict:
        store.runs.finish(run, verdict)
    return run


def test_a_dry_run_says_what_the_real_one_then_does(built):
    dry = built.farm("gc", "--max-runs", 2, "--dry-run")
    assert dry.out.startswith("would remove run 1, hello 1.0.0, by count\n")
    assert kept(Store()) == [1, 2, 3]
    assert [each["run"] for each in built.farm("gc", "--max-runs", 2, "--json").json["runs"]] == [1]
    assert kept(Store()) == [2, 3]
    assert not Store().run_folder(1).exists()
    assert "has no unit" in built.farm("gc", "--max-age", 30).err


def test_size_drops_the_oldest_and_what_stays_is_whole(built, later, tmp_path):
    store = Store()
    archive = load_report(store, 1).artifacts[0].sha256
    collected = collect_garbage(store, Limits(age=DAY, runs=9, size=1 << 20))
    assert [(each.run, each.reason) for each in collected.runs] == [(1, "size")]
    assert collected.bytes > 12 << 20  # its data, as source and inside the archive
    assert not store.blobs.has(archive)
    trees = [outcome.outputs for outcome in store.jobs.outcomes(2).values()]
    trees.append(load_inputs(store, 2).snapshot.source.tree)
    assert all(store.blobs.verify(e.content) for tree in trees for e in tree if e.is_file)
    built.write("farm.toml", RECIPE + f'[publish.folder]\npath = "{tmp_path}/site"')
    assert built.farm("publish", 2, "--release", "v1.1.0").code == 0


def test_age_counts_from_the_end_of_a_run():
    store = Store()
    old, recent, latest = (add_run(store) for _ in range(3))
    store.database.query("UPDATE runs SET started = ?", time.time() - 9 * DAY)
    store.database.query("UPDATE runs SET finished = started WHERE id = ?", old)
    collect_garbage(store, Limits(age=7 * DAY, runs=9))
    assert kept(store) == [recent, latest]


def test_published_running_and_needed_runs_stay_whatever_the_limits():
    store = Store()
    nightlies = Nightlies(store.database)
    plain, published, locked, good = (add_run(store) for _ in range(4))
    broken, cut_off = add_run(store, "failed"), add_run(store, None)
    other, latest = add_run(store, project="other"), add_run(store)
    Releases(store.database).begin(published, "v1", "/site", url="", prerelease=False, options=b"")
    nightlies.register("/p", "hello")
    for run in (plain, good, broken):
        nightlies.attach(nightlies.begin("/p"), run, "")
    with run_lock(store, locked):
        collect_garbage(store, NOTHING)
    assert kept(store) == [published, locked, good, broken, cut_off, other, latest]


def test_files_of_the_cache_and_young_files_stay(monkeypatch):
    store = Store()
    cached, loose = (store.blobs.add_bytes(data, "file") for data in (b"cached", b"loose"))
    store.cache.put("key", Outcome("passed", outputs=Tree.of([cached])))
    assert collect_garbage(store, NOTHING).files == 0
    monkeypatch.setattr(retention, "YOUNG", -1)
    assert collect_garbage(store, NOTHING).files == 1
    assert (store.blobs.has(cached.content), store.blobs.has(loose.content)) == (True, False)


def test_an_old_file_that_a_starting_run_reuses_is_young_again(monkeypatch):
    store = Store()
    reused, unused = (store.blobs.add_bytes(data, "file").content for data in (b"a", b"b"))
    made = store.blobs.path(unused).stat().st_ctime
    wait_until(
        lambda: store.blobs.has(reused) and changed(store, reused) > made + 0.2, "a touch", 9
    )
    monkeypatch.setattr(retention.time, "time", lambda: made + 0.1 + retention.YOUNG)
    collect_garbage(store, NOTHING)
    assert (store.blobs.has(reused), store.blobs.has(unused)) == (True, False)


def test_what_a_live_run_has_stored_stays_however_long_it_runs(monkeypatch):
    store = Store()
    run = add_run(store, None)
    collected = store.blobs.add_bytes(b"in no outcome yet", "file").content
    tomorrow = time.time() + DAY
    monkeypatch.setattr(retention.time, "time", lambda: tomorrow)
    with run_lock(store, run):
        collect_garbage(store, NOTHING)
    assert store.blobs.has(collected)


def changed(store, sha256):
    return store.blobs.path(sha256).stat().st_ctime
