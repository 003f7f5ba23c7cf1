from farm.store.home import Store
from tests.report.recorded import RecordedRun


def test_it_shows_the_latest_run_and_writes_any_run_out(project):
    RecordedRun(Store()).package().smoke().finish()
    RecordedRun(Store()).job("build/a", "running")
    latest = project.farm("report")
    assert latest.code == 0
    assert "`farm resume 2`" in latest.out
    written = project.farm("report", "1", "--json", "--out", "again")
    assert written.json["verdict"] == "partial"
    assert written.out == (project.folder / "again/report.json").read_text()


def test_an_unknown_run_is_bad_usage(project):
    ran = project.farm("report", "7", "--json")
    assert ran.code == 2
    assert "no run 7" in ran.json["error"]
