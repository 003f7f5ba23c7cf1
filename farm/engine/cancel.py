"""Stops all that a run has on its nodes."""

from farm.engine.fleet import Fleet
from farm.engine.leftovers import is_in_fleet, remove_attempts
from farm.jobs.outcome import Outcome

REASON = "the run was cancelled"


def cancel_jobs(fleet: Fleet, run: int) -> None:
    """Every job with no outcome ends as `cancelled`. The caller holds the run's lock."""
    store = fleet.store
    store.runs.request_cancel(run)
    attempts = [a for a in store.attempts.of_run(run) if not a.removed and is_in_fleet(a, fleet)]
    with store.database.transaction():
        for attempt in attempts:
            if attempt.ending is None:
                store.attempts.end(attempt.name, "cancelled")
    out_of_reach = {attempt.job: attempt.node for attempt in remove_attempts(fleet, attempts)}
    with store.database.transaction():
        for record in store.jobs.of_run(run):
            if not record.ended:
                store.jobs.finish(run, record.id, _outcome(out_of_reach.get(record.id)))


def _outcome(node_out_of_reach: str | None) -> Outcome:
    if node_out_of_reach is None:
        return Outcome("cancelled", REASON)
    return Outcome(
        "cancelled",
        f"{REASON}, but {node_out_of_reach} is out of reach and may still be running this job",
        fix="`farm nodes check` stops it once the node is back, as does the next run",
    )
