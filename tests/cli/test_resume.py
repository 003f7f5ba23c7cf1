"""farm resume, retry and cancel, with the commands that look at a run on the way."""

import json
import signal
import subprocess
import sys

import pytest

from tests.cli.held import LONG, HeldBuild


@pytest.fixture
def held(project, tmp_path):
    held = HeldBuild(project, tmp_path)
    yield held
    held.release()


def test_after_kill_9_nothing_is_repeated_and_a_secret_cut_in_two_stays_masked(project, tmp_path):
    held, env = HeldBuild(project, tmp_path, '["TOKEN"]'), {"TOKEN": "open-sesame"}
    held.cut_off(env)
    assert held.is_running
    assert project.farm("runs", "--json").json["runs"][0]["state"] == "cut-off"
    held.release()

    refused = project.farm("resume", env={"TOKEN": "another"})
    assert refused.code == 2
    assert "was started with another value of TOKEN" in refused.err
    resumed = project.farm("resume", "--json", env=env)

    assert (resumed.code, resumed.json["run"]) == (0, 1)
    assert held.started == ["long", "quick"]
    assert project.farm("logs", LONG).out.endswith("before *** after\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_every_job(held, number):
    process = held.start()

    process.send_signal(number)

    assert json.loads(process.communicate()[0])["verdict"] == "cancelled"
    assert process.returncode == 130
    assert not held.is_running


def test_cancel_stops_a_live_run_which_can_then_be_resumed(held, project):
    process = held.start()
    assert "run 1 is still going" in project.farm("resume").err

    assert project.farm("cancel").out == "Run 1 has ended: cancelled.\n"

    process.communicate()
    assert (process.returncode, held.is_running) == (130, False)
    held.release()
    assert project.farm("resume").code == 0
    assert held.started == ["long", "long", "quick"]


def test_only_cancel_stops_the_jobs_of_a_run_that_was_cut_off(held, project):
    held.cut_off()
    assert project.farm("nodes", "check").code == 0
    assert held.is_running

    assert project.farm("cancel", 1).out == "Run 1 has ended: cancelled.\n"

    assert not held.is_running
    assert json.loads((project.folder / "dist/report.json").read_text())["verdict"] == "cancelled"


def test_a_failed_job_can_be_entered_and_is_run_again_only_by_retry(held, project):
    held.release(exit_code=7)
    assert project.build().code == 1
    assert any(LONG in row and "failed" in row for row in project.farm("runs", 1).out.splitlines())
    shell = subprocess.run(
        [sys.executable, "-m", "farm", "shell"],
        input='echo "version $FARM_VERSION"; exit 5',
        capture_output=True,
        text=True,
    )
    assert (shell.returncode, "version 1" in shell.stdout) == (5, True), shell
    held.release()

    assert project.farm("resume").code == 1
    assert project.farm("retry").code == 0
    assert held.started == ["long", "long", "quick"]


def test_logs_can_be_followed_to_the_end(held, project):
    build = held.start()
    with project.start("logs", 1, LONG, "--follow") as follower:
        seen = ""
        while not seen.endswith("before"):
            seen += follower.stdout.read(1) or pytest.fail(seen)
        held.release()
        assert follower.stdout.read() == "  after\n"
    build.communicate()

    assert f"==> {LONG} <==\nbefore  after\n" in project.farm("logs", "--tail", 1).out
    wrong = project.farm("logs", LONG.replace("long", "lnog"))
    assert (wrong.code, f"did you mean '{LONG}'" in wrong.err) == (2, True)


@pytest.mark.parametrize("command", ["resume", "retry", "cancel", "logs", "shell"])
def test_with_no_runs_each_command_says_so(project, command):
    ran = project.farm(command)

    assert (ran.code, "there are no runs yet" in ran.err) == (2, True)
