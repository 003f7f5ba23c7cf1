"""A temporary project, and the real `farm` command run on it."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def jobs(self, stage=None, state=None):
        return [
            job
            for job in self.json["jobs"]
            if stage in (None, job["stage"]) and state in (None, job.get("state"))
        ]


class Project:
    def __init__(self, folder: Path):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def write(self, path, text, *, program=False):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"))
        if program:
            file.chmod(0o755)
        return file

    def start(self, *arguments, env=None):
        return subprocess.Popen(
            [sys.executable, "-m", "farm", *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def farm(self, *arguments, env=None):
        process = self.start(*arguments, env=env)
        out, err = process.communicate()
        assert "Traceback (most recent call last)" not in err, err
        return Ran(process.returncode, out, err)

    def build(self, *arguments, env=None):
        return self.farm("build", "--json", *arguments, env=env)


def log_of(job):
    return Path(job["log"]).read_text()
