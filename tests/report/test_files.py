import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from farm.errors import StoreError
from farm.report.files import load_report, report_path, write_out
from farm.store.home import Store
from tests.report.recorded import ARM, X86, RecordedRun

ARCHIVE = "saxpy-1.4.0-linux-x86_64.tar.gz"
REPORTS = {"report.html", "report.md", "report.json", "report.junit.xml", ".farm-files.json"}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "dist"


def names(folder):
    return {entry.name for entry in folder.iterdir()}


def test_a_script_can_follow_every_path_in_the_json(run, store, out):
    run.kernels().package().smoke(log="launched\n").smoke("not-run", gpu="H100", reason="no GPU")
    write_out(store, run.finish(), out)
    files = {ARCHIVE, f"{ARCHIVE}.sha256", f"{ARCHIVE}.smoke.sh", "fatbins", "logs"}
    assert names(out) == files | REPORTS
    assert names(out / "fatbins") == {"k.fatbin"}
    assert os.access(out / f"{ARCHIVE}.smoke.sh", os.X_OK)
    report = json.loads((out / "report.json").read_text())
    (artifact,) = report["artifacts"]
    assert Path(artifact["path"]) == out / ARCHIVE
    assert hashlib.sha256((out / ARCHIVE).read_bytes()).hexdigest() == artifact["sha256"]
    logs = [Path(job["log"]).read_text() for job in report["jobs"]]
    assert logs[-2:] == ["launched\n", "not-run: no GPU\n"]


def test_several_sets_of_fatbins_get_a_folder_each(store, out):
    write_out(store, RecordedRun(store, (X86, ARM)).kernels().kernels((ARM,)).finish(), out)
    assert names(out / "fatbins") == {X86, ARM}


@pytest.mark.parametrize(("audit", "smoke"), [("failed", "not-run"), ("passed", "failed")])
def test_an_archive_that_failed_stays_in_the_store(run, store, out, audit, smoke):
    run.package(audit=audit).smoke(smoke).package("other").smoke(package="other")
    report = write_out(store, run.finish(), out)
    assert [artifact.package for artifact in report.artifacts] == ["other"]
    assert not list(out.glob("saxpy*"))
    assert Path(report.withheld[0].path).read_text() == ARCHIVE


def test_a_run_replaces_farms_files_and_no_others(run, store, out):
    write_out(store, run.kernels().package().smoke().finish(), out)
    theirs = [out / "notes.txt", out / "logs/mine.log", out / "other-1.0.tar.gz"]
    for file in theirs:
        file.write_text("mine")
    write_out(store, RecordedRun(store).job("build/a", "failed").finish(), out)
    assert names(out) == REPORTS | {"logs", "notes.txt", "other-1.0.tar.gz"}
    assert len(names(out / "logs")) == 2
    assert {file.read_text() for file in theirs} == {"mine"}


def test_a_file_of_the_users_with_the_same_name_is_kept(run, store, out, capsys):
    out.mkdir()
    (out / "report.md").write_text("mine")
    write_out(store, run.job("check/a").finish(), out)
    assert (out / "report.md.1.bak").read_text() == "mine"
    assert "report.md.1.bak" in capsys.readouterr().err


def test_a_manifest_cannot_name_files_outside_its_folder(run, store, out, tmp_path):
    outside = tmp_path / "precious"
    outside.write_text("mine")
    out.mkdir()
    (out / "up").symlink_to(tmp_path)
    listed = ["../precious", str(outside), "up/precious", "", "\0"]
    (out / ".farm-files.json").write_text(json.dumps({"files": listed}))
    write_out(store, run.job("check/a").finish(), out)
    assert outside.exists()


def test_a_damaged_archive_leaves_the_folder_as_it_was(run, store, out):
    write_out(store, RecordedRun(store).package("old").finish(), out)
    before = names(out), (out / "report.json").read_text()
    report = run.package().finish()
    blob = Path(report.artifacts[0].path)
    blob.unlink()
    blob.write_text("damaged")
    with pytest.raises(StoreError, match="damaged"):
        write_out(store, report, out)
    assert (names(out), (out / "report.json").read_text()) == before


def test_a_saved_report_follows_a_store_that_moved(run, store, tmp_path):
    saved = run.kernels().package().smoke(log="launched").finish()
    assert load_report(store, run.id) == saved
    moved = Store(shutil.copytree(store.home, tmp_path / "moved"))
    loaded = load_report(moved, run.id)
    assert Path(loaded.jobs[-1].log).is_relative_to(moved.home)
    assert Path(loaded.artifacts[0].path).is_relative_to(moved.home)


def test_a_report_with_fewer_or_more_fields_loads(run, store):
    job = {"id": "a", "stage": "check", "target": None, "node": None, "state": "passed", "new": 1}
    saved = {"schema": 1, "run": run.id, "verdict": "ready", "jobs": [job], "new": 1}
    report_path(store, run.id).write_text(json.dumps(saved))
    assert load_report(store, run.id).jobs[0].state == "passed"
