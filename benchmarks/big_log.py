"""Follows a job that writes a 1 GB log on an SSH node, beside one that writes 20 MB. Needs root.

python -m benchmarks.big_log [--megabytes N]
"""

import argparse
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.checks import build_checks
from tests.rigs.ssh import SshNode

LINE = "ptxas info    : Used 64 registers, 4096 bytes smem, 400 bytes cmem[0]"
SMALL, MOST_GROWTH_MB, LARGEST_REPORT = 20, 20, 1e6


def measure(folder: Path, megabytes: int) -> bool:
    peaks, reports = [], []
    with closing(SshNode()) as node:
        for size in (SMALL, megabytes):
            command = f"yes '{LINE}' | head -c {size * 10**6}"
            built = build_checks(folder / str(len(peaks)), [command], node.inventory())
            log = max(file.stat().st_size for file in (built.out / "logs").iterdir())
            assert log >= size * 10**6
            peaks.append(built.peak_mb)
            reports.append(max(file.stat().st_size for file in built.out.glob("report.*")))
            print(
                f"{size:5} MB of log  {built.seconds:5.1f} s  controller {built.peak_mb:4.0f} MB"
                f"  largest report {reports[-1] / 1000:.0f} kB"
            )
    growth = peaks[1] - peaks[0]
    print(f"memory grew by {growth:.0f} MB (target: under {MOST_GROWTH_MB})")
    return growth < MOST_GROWTH_MB and reports[1] < LARGEST_REPORT


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if measure(Path(scratch), parser.parse_args().megabytes) else 1)
