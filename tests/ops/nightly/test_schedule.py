import subprocess
from datetime import datetime
from itertools import islice
from pathlib import Path

import pytest
from cronsim import CronSim
from hypothesis import given
from hypothesis import strategies as st

from farm.errors import UsageError
from farm.ops.nightly.schedule import cron_line, parse_schedule, systemd_units
from tests.ops.hello import RECIPE
from tests.project import Project
from tests.rigs.fixtures import require

OTHERS = b"MAILTO=ops@example.com\n# caf\xe9\n\n15 1 * * * backup # farm nightly\n"


def test_install_and_remove_leave_other_lines_alone(cron, project, tmp_path):
    second = Project(tmp_path / "second")
    for each in (project, second):
        each.write("farm.toml", RECIPE)
    cron.crontab(OTHERS)
    cron.farm(project, "nightly", "install")
    theirs = cron.farm(second, "nightly", "install").out
    project.write("farm.toml", RECIPE + '[nightly]\nschedule = "30 2 * * Mon-Fri"')
    ours = cron.farm(project, "nightly", "install").out
    assert ours.startswith("30 2 * * mon-fri cd ")
    assert cron.crontab() == OTHERS + (ours + theirs).encode()
    assert cron.farm(project, "nightly", "show").out.startswith(f"{ours}next: ")
    assert cron.farm(project, "nightly", "remove").code == 0
    assert cron.crontab() == OTHERS + theirs.encode()
    assert cron.farm(project, "nightly", "show").out == "the crontab has no line for it\n"


@pytest.mark.parametrize(
    "text", ["", "3 am", "0 3 * *", "0 0 3 * * *", "61 3 * * *", "0 3 L * *", "0 3 * * *\n* rm"]
)
def test_a_bad_schedule_is_refused(text):
    with pytest.raises(UsageError, match=r"^farm\.toml: .* is not a cron schedule"):
        parse_schedule(text, "farm.toml")


@given(st.lists(st.text("0123456789*/-,monjaL#", min_size=1, max_size=4), min_size=5, max_size=5))
def test_any_schedule_is_refused_or_gives_a_timer(fields):
    try:
        schedule = parse_schedule(" ".join(fields), "")
    except UsageError:
        return
    assert "OnCalendar=" in systemd_units(schedule, "p", "/p", Path("/h"))["farm-nightly-p.timer"]


def test_a_folder_that_would_make_a_second_line_is_refused():
    with pytest.raises(UsageError, match="do not fit a crontab line"):
        cron_line("0 3 * * *", "/srv/two\nlines", Path("/home"))


@pytest.mark.parametrize("text", ["@daily", "*/20 1-2 * * 6,7", "5 4 1,15 * fri", "0 3 */2 2 1"])
def test_the_timer_fires_when_cron_would(text):
    require("systemd-analyze")
    schedule = parse_schedule(text, "")
    timer = systemd_units(schedule, "p", "/p", Path("/h"))["farm-nightly-p.timer"]
    calendars = [line.split("=")[1] for line in timer.splitlines() if "OnCalendar" in line]
    analyze = ["systemd-analyze", "calendar", "--iterations=8", "--base-time=2030-01-01 00:00:30"]
    said = subprocess.check_output(
        [*analyze, *calendars], env={"TZ": "UTC", "PATH": "/usr/bin:/bin"}, text=True
    )
    times = {" ".join(line.split()[-3:-1]) for line in said.splitlines() if line.endswith("UTC")}
    expected = islice(CronSim(schedule, datetime(2030, 1, 1, 0, 0, 30)), 8)
    assert sorted(times)[:8] == [str(moment) for moment in expected]


def test_systemd_accepts_the_printed_units(tmp_path):
    require("systemd-analyze")
    project = Project(tmp_path / "it's 100% mine")
    project.write("farm.toml", RECIPE)
    printed = project.farm("nightly", "systemd").out
    units = [part.split("\n", 1) for part in printed.split("# ~/.config/systemd/user/")[1:]]
    files = [project.write(name, text) for name, text in units]
    assert [file.suffix for file in files] == [".service", ".timer"]
    done = subprocess.run(["systemd-analyze", "verify", *files], capture_output=True, text=True)
    assert done.returncode == 0
    assert "farm-nightly" not in done.stderr
