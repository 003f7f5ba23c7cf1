"""A copy of examples/saxpy that a test can change."""

import shutil
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/saxpy"
NATIVE = ("--target", "linux-x86_64", "--archs", "90a")  # one arch, to save time
MODES = {"absolute", "relative", "path", "symlink"}


def copy_example(project):
    leftovers = shutil.ignore_patterns("build", "dist")
    shutil.copytree(EXAMPLE, project.folder, ignore=leftovers, dirs_exist_ok=True)


def edit(project, path, old, new):
    file = project.folder / path
    text = file.read_text()
    assert text.count(old) == 1, f"{path} must hold {old!r} once"
    file.write_text(text.replace(old, new))


def drop(project, *marks):
    """Takes the recipe's paragraphs that hold one of `marks` out, to save their time."""
    file = project.folder / "farm.toml"
    kept = [part for part in file.read_text().split("\n\n") if not any(m in part for m in marks)]
    file.write_text("\n\n".join(kept))


def launches(job):
    """The states in which the launches of each mode ended."""
    return {
        mode: {launch["state"] for launch in job["launches"] if launch["mode"] == mode}
        for mode in MODES
    }


def assert_all_but_the_gpu_test_passed(ran, targets=1):
    assert (ran.code, ran.json["verdict"]) == (0, "partial"), ran.err
    unproven = [job for job in ran.jobs() if job["state"] != "passed"]
    assert [(job["stage"], job["state"]) for job in unproven] == [("smoke", "not-run")] * targets
    assert all(job["id"].endswith("/numbers") for job in unproven)
    launched = [launches(job) for job in ran.jobs("smoke", "passed")]
    assert launched == [{mode: {"passed"} for mode in MODES}] * 2 * targets
    assert [finding for finding in ran.json["findings"] if finding["severity"] != "note"] == []
