"""The way into the engine."""

import shutil
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from farm.engine.cancel import cancel_jobs
from farm.engine.dispatch import Dispatcher
from farm.engine.execution import Execution
from farm.engine.fleet import Fleet, side_by_side
from farm.engine.leftovers import starts_lock, sweep
from farm.engine.workbench import Workbench
from farm.errors import StoreError
from farm.jobs.job import Job
from farm.store.cache import StoreCache, size_limit
from farm.store.home import Store
from farm.store.lock import file_lock

_FRESH_PROBE = 60.0  # seconds
_SWEEP_EVERY = 6 * 3600.0  # which also keeps the nodes' caches within their bounds
_LONGEST_START, _LONGEST_LAST_POLL = 10.0, 2.0  # that a cancel waits for


def execute_jobs(
    store: Store,
    run: int,
    jobs: Sequence[Job],
    fleet: Fleet,
    *,
    secrets: Mapping[str, str],
    read_cache: bool = True,
    write_cache: bool = True,
) -> None:
    """Blocks until every job has an outcome in the store. The caller holds the run's lock.

    Takes up whatever an earlier call left running. SIGINT, SIGTERM and a request in the store
    cancel the run. If the store fails, StoreError is raised and the run can be resumed.
    """
    cache_limit = size_limit()
    store.jobs.add(run, jobs)
    cache = StoreCache(store.database, store.blobs, read=read_cache, write=write_cache)
    bench = Workbench(store, run, cache, secrets)
    bench.journal.info("executing", jobs=len(jobs), ended_before=len(bench.outcomes))
    try:
        with file_lock(starts_lock(store), shared=True), _stopped_by_signals(bench.stopping):
            if not store.runs.get(run).cancel_requested:
                _drive(bench, fleet, jobs)
            if any(job.id not in bench.outcomes for job in jobs):
                bench.journal.info("cancelling")
                cancel_jobs(fleet, run)
                return
        cache.evict(cache_limit)
        if due := [name for name in fleet.inventory if store.nodes.claim_sweep(name, _SWEEP_EVERY)]:
            sweep(fleet, due)
    except (OSError, StoreError) as error:
        bench.raise_if_store_failed(error)
        raise
    finally:
        shutil.rmtree(bench.scratch, ignore_errors=True)


def _drive(bench: Workbench, fleet: Fleet, jobs: Sequence[Job]) -> None:
    resumed = bool(bench.outcomes or bench.store.attempts.of_run(bench.run))
    fleet.probe(max_age=0 if resumed else _FRESH_PROBE)
    execution = Execution(bench, fleet, jobs)
    try:
        execution.run()
    finally:
        bench.stopping.set()
        _wind_down(execution.dispatcher)


def _wind_down(dispatcher: Dispatcher) -> None:
    """A start that is under way must land before its attempt can be stopped."""
    deadline = time.monotonic() + _LONGEST_START
    while any(one.starting for one in dispatcher.tries.values()) and time.monotonic() < deadline:
        time.sleep(0.02)
    side_by_side(lambda watcher: watcher.close(_LONGEST_LAST_POLL), dispatcher.watchers.values())


@contextmanager
def _stopped_by_signals(stopping: threading.Event) -> Iterator[None]:
    """A second signal leaves at once; `farm cancel` can then finish the job."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signalled: list[int] = []

    def stop(number: int, _frame: object) -> None:
        if signalled:
            raise KeyboardInterrupt
        signalled.append(number)
        # An event's lock may be held by the very code that the signal interrupted.
        threading.Thread(target=stopping.set).start()

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
