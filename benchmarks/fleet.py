"""Runs 1,000 ten-second jobs on 50 real sshd nodes, all on this machine. Needs root.

python -m benchmarks.fleet [--nodes N] [--slots N] [--jobs N] [--seconds S]
"""

import argparse
import math
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.checks import build_checks
from tests.rigs.ssh import SshNode

MOST_RATIO, MOST_MB = 1.2, 300


def measure(folder: Path, nodes: int, slots: int, jobs: int, seconds: float) -> bool:
    with ExitStack() as stack:
        fleet = [stack.enter_context(closing(SshNode(f"n{index}"))) for index in range(nodes)]
        inventory = "".join(node.inventory(slots=slots) for node in fleet)
        built = build_checks(folder, [f"sleep {seconds}"] * jobs, inventory)
    ideal = math.ceil(jobs / (nodes * slots)) * seconds
    ratio = built.seconds / ideal
    print(f"{jobs} jobs of {seconds:g} s on {nodes} nodes, {slots} at a time on each")
    print(f"farm build  {built.seconds:6.1f} s, controller's CPU {built.cpu_seconds:.1f} s")
    print(f"ideal       {ideal:6.1f} s")
    print(f"{ratio:.2f} times the ideal (target: at most {MOST_RATIO})")
    print(f"{built.peak_mb:.0f} MB at the controller's peak (target: under {MOST_MB})")
    return ratio <= MOST_RATIO and built.peak_mb < MOST_MB


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=50)
    parser.add_argument("--slots", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=10)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if measure(Path(scratch), **vars(parser.parse_args())) else 1)
