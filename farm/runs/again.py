"""Makes jobs of an earlier run due again, for `farm resume` and `farm retry`."""

from farm.engine.joblog import JobLog
from farm.engine.masking import Masker
from farm.jobs.outcome import State
from farm.store.home import Store
from farm.store.lock import run_lock

_UNDECIDED: set[State] = {"error", "cancelled"}
_UNPASSED: set[State] = {*_UNDECIDED, "failed", "not-run"}


def reopen_run(store: Store, run: int, *, failed: bool = False) -> bool:
    """Gives whether `finish_run` now has anything to do.

    Jobs that ended through the farm's fault or a cancel are reopened, with all that follows them.
    With `failed`, so is every other job that did not pass.
    """
    with run_lock(store, run), store.database.transaction():
        records = store.jobs.of_run(run)
        due = {job.id for job in records if job.state in (_UNPASSED if failed else _UNDECIDED)}
        while more := {job.id for job in records if not due.isdisjoint(job.after)} - due:
            due |= more
        unfinished = not records or not all(job.ended for job in records)
        if not (due or unfinished or store.runs.get(run).verdict is None):
            return False
        ended = [job.id for job in records if job.id in due and job.finished]
        store.jobs.reopen(run, ended)
        store.runs.reopen(run)
        for log in (JobLog(store.log_path(run, id), Masker(())) for id in ended):
            if log.size():
                log.line("farm: running it again")
        return True
