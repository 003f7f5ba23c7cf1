"""Follow a run by watching the store: redrawn on a terminal, and plain lines elsewhere."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from farm.errors import StoreError
from farm.report.wording import MARKS
from farm.store.home import Store
from farm.store.jobs import JobRecord
from farm.text import duration, printable

COLOURS = {
    "ready": "green",
    "passed": "green",
    "partial": "yellow",
    "not-run": "yellow",
    "failed": "red",
    "error": "magenta",
    "cut-off": "magenta",
    "running": "cyan",
}
_PAUSE = 0.25
_SHARE_OF_A_CORE = 0.02  # a run of many jobs is looked at less often
_NOTABLE_WAIT = 2.0  # seconds
_ACTIVE_ROWS, _BAR_WIDTH = 12, 30

# Given the jobs that changed, and then all of them.
_Show = Callable[[Sequence[JobRecord], Sequence[JobRecord]], None]


@contextmanager
def live_progress(store: Store, run: int) -> Iterator[None]:
    redrawn = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    seen = {job.id: _news(job) for job in store.jobs.of_run(run)}
    done = threading.Event()

    def watch(show: _Show) -> None:
        pause, last = 0.0, False
        while not last:
            last = done.wait(pause)
            began = time.thread_time()
            # The run matters more than its display, and reports a broken store itself.
            with suppress(OSError, StoreError):
                jobs = store.jobs.of_run(run)
                changed = [j for j in jobs if j.state != "waiting" and seen.get(j.id) != _news(j)]
                seen.update((job.id, _news(job)) for job in changed)
                show(sorted(changed, key=lambda job: job.finished or float("inf")), jobs)
            pause = max(_PAUSE, (time.thread_time() - began) / _SHARE_OF_A_CORE)

    with (_redrawn if redrawn else _plain)(run) as show:
        watcher = threading.Thread(target=watch, args=(show,), name="progress", daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()


def held_up(jobs: Sequence[JobRecord]) -> list[JobRecord]:
    """Those that wait for the farm, and not just for an earlier job."""
    unended = {job.id for job in jobs if not job.ended}
    return [j for j in jobs if j.state == "waiting" and j.reason and unended.isdisjoint(j.after)]


def _news(job: JobRecord) -> tuple[str, int]:
    return job.state, job.attempts


def _detail(job: JobRecord) -> str:
    text = f" on {job.node}" if job.node and job.state != "waiting" else ""
    if job.cached:
        text = " (reused)"
    elif job.started and job.finished:
        text += f" ({duration(job.finished - job.started)})"
    return printable(f"{text}: {job.reason}" if job.reason else text).partition("\n")[0]


@contextmanager
def _plain(run: int) -> Iterator[_Show]:
    waits: dict[str, float] = {}  # when each present reason is due to be told; never, once it was

    def show(changed: Sequence[JobRecord], jobs: Sequence[JobRecord]) -> None:
        def tell(job: JobRecord, more: str = "") -> None:
            counter = f"[{ended:{len(str(len(jobs)))}}/{len(jobs)}]"
            print(
                f"{counter} {job.state:9} {printable(job.id)}{more}{_detail(job)}", file=sys.stderr
            )

        nonlocal waits
        ended = sum(job.ended for job in jobs) - sum(job.ended for job in changed)
        for job in changed:
            ended += job.ended
            tell(job)
        now = time.monotonic()
        held = [job for job in held_up(jobs) if not job.reason.startswith("starting on")]
        waits = {job.reason: waits.get(job.reason, now + _NOTABLE_WAIT) for job in held}
        for reason in [reason for reason, due in waits.items() if due <= now]:
            first, *others = (job for job in held if job.reason == reason)
            tell(first, f" and {len(others)} more" if others else "")
            waits[reason] = float("inf")

    with suppress(OSError):
        print(f"run {run}", file=sys.stderr)
    yield show


@contextmanager
def _redrawn(run: int) -> Iterator[_Show]:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.text import Text

    began = time.time()

    def line(job: JobRecord, more: str = "") -> Text:
        mark = (f"{MARKS[job.state]} {job.state:9} ", COLOURS.get(job.state, "dim"))
        detail = (_detail(job) + more, "dim")
        return Text.assemble(mark, printable(job.id), detail, no_wrap=True, overflow="ellipsis")

    def show(changed: Sequence[JobRecord], jobs: Sequence[JobRecord]) -> None:
        now = time.time()
        active = [
            line(job, f" ({duration(now - (job.started or now))})")
            for job in jobs
            if job.state == "running"
        ] + [line(job) for job in held_up(jobs)]
        if len(active) > _ACTIVE_ROWS:
            active[_ACTIVE_ROWS:] = [Text(f"  and {len(active) - _ACTIVE_ROWS} more", "dim")]
        ended = sum(job.ended for job in jobs)
        filled = _BAR_WIDTH * ended // max(len(jobs), 1)
        bar = Text.assemble(
            (f"run {run} ", "bold"),
            ("━" * filled, "cyan"),
            ("─" * (_BAR_WIDTH - filled), "dim"),
            f" {ended}/{len(jobs)} jobs, {duration(now - began)}",
        )
        live.update(Group(*active, bar))
        if finished := [line(job) for job in changed if job.ended]:
            live.console.print(Group(*finished))
        live.refresh()

    console = Console(stderr=True)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield show
