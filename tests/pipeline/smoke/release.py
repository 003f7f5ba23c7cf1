"""A small release for the smoke stage's tests, built by `farm build` with plain gcc."""

import platform
import shutil
import textwrap
from pathlib import Path

from tests.rigs.ssh import toml_value

NATIVE = f"linux-{platform.machine()}"
FOREIGN = "linux-aarch64" if NATIVE == "linux-x86_64" else "linux-x86_64"
ALL_PASS = dict.fromkeys(("absolute", "relative", "path", "symlink"), "passed")


def write_release(project, build, tests, *, target=NATIVE, more="", package=None):
    """`build` fills the folder `release`, which is packed. `tests` gives the keys of each test."""
    shutil.copytree(Path(__file__).with_name("launched"), project.folder, dirs_exist_ok=True)
    commands = "mkdir -p release/bin release/share\n" + textwrap.dedent(build)
    package = package or '[[package]]\nname = "app"\nfiles = { "." = "release" }'
    lines = ['[project]\nname = "app"\nversion = "1.0"', f"[build]\nrun = {toml_value(commands)}"]
    lines.append(textwrap.dedent(package))
    for name, keys in tests.items():
        lines += [
            "[[smoke]]",
            *(f"{k} = {toml_value(v)}" for k, v in {"name": name, **keys}.items()),
        ]
    project.write("farm.toml", "\n".join([*lines, f"[target.{target}]", textwrap.dedent(more), ""]))


def smoke_jobs(ran):
    """By title, which is the test's name and then its host."""
    assert ran.jobs("package", "passed"), ran.err
    return {job["title"]: job for job in ran.jobs("smoke")}


def states(jobs):
    return {title: job["state"] for title, job in jobs.items()}


def launches(job):
    return {launch["variant"] or launch["mode"]: launch["state"] for launch in job["launches"]}


def script(path, text):
    """A build command that writes a shell script into the release."""
    return f"cat >release/{path} <<'END'\n#!/bin/sh\n{text}\nEND\nchmod +x release/{path}\n"
