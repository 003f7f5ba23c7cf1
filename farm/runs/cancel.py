"""Stops a run, whether or not its controller is alive."""

import time

from farm.errors import FarmError, Fault
from farm.runs.inputs import load_inputs
from farm.store.home import Store
from farm.store.lock import is_live, run_lock

_LONGEST_WAIT = 120


def cancel_run(store: Store, run: int) -> None:
    """Returns once the run has a verdict and its jobs are stopped."""
    store.runs.request_cancel(run)
    deadline = time.monotonic() + _LONGEST_WAIT
    while is_live(store, run):
        if time.monotonic() > deadline:
            raise Fault(
                f"the process that drives run {run} has not stopped it in {_LONGEST_WAIT} s",
                fix=f"end that process, then run `farm cancel {run}` again",
            )
        time.sleep(0.1)
    if store.runs.get(run).verdict is None:
        _cancel_cut_off_run(store, run)


def _cancel_cut_off_run(store: Store, run: int) -> None:
    from farm.engine.cancel import cancel_jobs
    from farm.engine.fleet import Fleet
    from farm.runs.lifecycle import finish_run

    try:
        with run_lock(store, run), Fleet(store, load_inputs(store, run).inventory) as fleet:
            cancel_jobs(fleet, run)
        finish_run(store, run)
    except FarmError:
        # It could not be planned again, as when a secret is not set here. That costs the report.
        if is_live(store, run) or any(a.ending is None for a in store.attempts.of_run(run)):
            raise
        store.runs.finish(run, "cancelled")
