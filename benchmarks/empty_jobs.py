"""Runs 200 empty jobs on one SSH node, beside 200 empty builds on one Buildbot worker. Needs root.

python -m benchmarks.empty_jobs [--jobs N] [--runs N] [--slots N]

Each runs `true` through a shell, as many at a time as there are slots. Buildbot is timed from its
first request to its last result, with master and worker up and joined over loopback. farm is timed
as a whole command: start-up, connecting, probing and the report are included.
"""

import argparse
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from benchmarks.checks import build_checks
from tests.rigs.sandbox import run, wait_until
from tests.rigs.ssh import SshNode

PEER = [f"buildbot{part}==4.3.0" for part in ("", "-worker", "-www")]
PEER += ["sqlalchemy==2.0.59", "twisted==25.5.0"]
LEAST_SPEEDUP = 2

# A worker runs one build of a builder at a time, so a slot is a builder.
MASTER = """
from buildbot.plugins import schedulers, steps, util, worker

names = [f"slot{{index}}" for index in range({slots})]
factory = util.BuildFactory([steps.ShellCommand(command="true")])
BuildmasterConfig = dict(
    workers=[worker.Worker("worker", "password")],
    protocols={{"pb": {{"port": "tcp:{worker_port}:interface=127.0.0.1"}}}},
    builders=[util.BuilderConfig(name=n, workernames=["worker"], factory=factory) for n in names],
    schedulers=[schedulers.ForceScheduler(name="force", builderNames=names)],
    collapseRequests=False,
    www=dict(port="tcp:{web_port}:interface=127.0.0.1", plugins={{}}),
    db=dict(db_url="sqlite:///state.sqlite"),
    buildbotNetUsageData=None,
)
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def time_buildbot(programs: Path, folder: Path, jobs: int, slots: int) -> float:
    worker_port, web_port = free_port(), free_port()
    master, worker = folder / "master", folder / "worker"
    folder.mkdir()
    run(programs / "buildbot", "create-master", master)
    config = MASTER.format(slots=slots, worker_port=worker_port, web_port=web_port)
    (master / "master.cfg").write_text(config)
    login = (f"127.0.0.1:{worker_port}", "worker", "password")
    run(programs / "buildbot-worker", "create-worker", worker, *login)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def api(path, body=None):
        url, data = f"http://127.0.0.1:{web_port}/api/v2/{path}", body and json.dumps(body).encode()
        request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
        with direct.open(request) as answer:
            return json.load(answer)

    def workers():
        with suppress(OSError):
            return api("workers")["workers"]

    with ExitStack() as stack:

        def start(program, home):
            command = [programs / program, "start", "--nodaemon", home]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
            stack.callback(process.kill)

        start("buildbot", master)
        wait_until(workers, "the master")
        start("buildbot-worker", worker)
        wait_until(lambda: workers()[0]["connected_to"], "the worker")
        began = time.perf_counter()
        for index in range(jobs):
            call = {"jsonrpc": "2.0", "id": 1, "method": "force"}
            api("forceschedulers/force", call | {"params": {"builderid": index % slots + 1}})
        while api("buildrequests?complete=false&limit=1")["buildrequests"]:
            time.sleep(0.25)
        seconds = time.perf_counter() - began
        assert len(api("builds?results=0")["builds"]) == jobs
    return seconds


def measure(folder: Path, jobs: int, runs: int, slots: int) -> bool:
    run(sys.executable, "-m", "venv", "--without-pip", folder / "peer")
    programs = folder / "peer/bin"
    run(sys.executable, "-m", "pip", "--python", programs / "python", "install", "--quiet", *PEER)
    with closing(SshNode()) as node:
        inventory = node.inventory(slots=slots)
        times = [
            (
                build_checks(folder / f"farm-{turn}", ["true"] * jobs, inventory).seconds,
                time_buildbot(programs, folder / f"buildbot-{turn}", jobs, slots),
            )
            for turn in range(runs)
        ]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    print(f"{jobs} empty jobs, {slots} at a time")
    print(f"farm      {ours:6.2f} s")
    print(f"Buildbot  {theirs:6.2f} s")
    print(f"{theirs / ours:.1f} times faster (target: at least {LEAST_SPEEDUP})")
    return theirs / ours >= LEAST_SPEEDUP


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--slots", type=int, default=2)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if measure(Path(scratch), **vars(parser.parse_args())) else 1)
