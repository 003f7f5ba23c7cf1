"""A copy of an example that a test can change, and what to look for in its report."""

import shutil
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
MODES = {"absolute", "relative", "path", "symlink"}


def copy(name, project):
    leftovers = shutil.ignore_patterns("build", "dist", "target")
    shutil.copytree(EXAMPLES / name, project.folder, ignore=leftovers, dirs_exist_ok=True)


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


def unproven(ran, warnings=()):
    """The ids of the jobs that were not run, in a build where nothing else is amiss."""
    assert ran.code == 0, ran.err
    assert {job["state"] for job in ran.jobs()} <= {"passed", "not-run"}, ran.err
    findings = [finding for finding in ran.json["findings"] if finding["severity"] != "note"]
    assert {finding["rule"] for finding in findings} == set(warnings), findings
    return {job["id"] for job in ran.jobs(state="not-run")}


def errors(ran):
    return [(f["path"], f["message"]) for f in ran.json["findings"] if f["severity"] == "error"]
