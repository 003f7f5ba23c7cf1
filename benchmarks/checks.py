"""Runs `farm build` on a recipe that is only checks, and measures the controller."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tests.project import Project


@dataclass
class Built:
    seconds: float
    peak_mb: float
    cpu_seconds: float
    out: Path


def build_checks(folder: Path, commands: list[str], inventory: str) -> Built:
    """With a store of its own. Raises unless every check passed."""
    project = Project(folder / "project")
    checks = "".join(
        f'[[check]]\nname = "c{index}"\nrun = {json.dumps(command)}\n'
        for index, command in enumerate(commands)
    )
    head = '[project]\nname = "checks"\nversion = "1"\n'
    project.write("farm.toml", f"{head}{checks}[target.linux-{os.uname().machine}]\n")
    project.write("inventory/nodes.toml", inventory)
    with (folder / "stderr").open("w") as progress:
        began = time.perf_counter()
        controller = subprocess.Popen(
            [sys.executable, "-m", "farm", "build"],
            cwd=project.folder,
            env=os.environ | {"FARM_HOME": str(folder / "home")},
            stdout=progress,
            stderr=progress,
        )
        _, status, usage = os.wait4(controller.pid, 0)
        seconds = time.perf_counter() - began
    controller.returncode = os.waitstatus_to_exitcode(status)
    if controller.returncode:
        raise RuntimeError((folder / "stderr").read_text()[-4000:])
    out = project.folder / "dist"
    jobs = json.loads((out / "report.json").read_text())["jobs"]
    assert sum(job["stage"] == "check" and job["state"] == "passed" for job in jobs) >= len(
        commands
    )
    return Built(seconds, usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime, out)
