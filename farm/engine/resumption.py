"""What an earlier controller of the same run left behind."""

from msgspec import Struct

from farm.engine.fleet import Fleet
from farm.engine.leftovers import is_in_fleet
from farm.engine.lending import AID_PREFIX
from farm.engine.masking import fingerprint_matches
from farm.engine.workbench import Workbench
from farm.errors import UsageError
from farm.store.attempts import Attempt


class EarlierWork(Struct, frozen=True):
    running: dict[str, Attempt]  # by job; each may since have ended, or been lost
    out_of_memory: dict[str, int]  # jobs that are on their one more try, and the cores they had


def earlier_work(bench: Workbench, fleet: Fleet) -> EarlierWork:
    last: dict[str, Attempt] = {}
    out_of_memory = {}
    for attempt in bench.store.attempts.of_run(bench.run):
        if attempt.name.startswith(AID_PREFIX):
            continue  # it ends by itself after its job, and a later sweep removes it
        last[attempt.job] = attempt
        if attempt.ending == "memory":
            out_of_memory[attempt.job] = attempt.site.cores
        elif attempt.ending in ("judged", "cancelled"):
            out_of_memory.pop(attempt.job, None)
    running = {
        job: attempt
        for job, attempt in last.items()
        if job not in bench.outcomes and _may_be_running(attempt, fleet)
    }
    for attempt in running.values():
        _require_same_secrets(attempt, bench)
    for attempt in running.values():
        bench.store.attempts.revive(attempt.name)
    return EarlierWork(running, out_of_memory)


def _may_be_running(attempt: Attempt, fleet: Fleet) -> bool:
    if attempt.removed or not is_in_fleet(attempt, fleet):
        return False
    back = attempt.ending == "abandoned" and fleet.record(attempt.node).state != "down"
    return back or attempt.ending is None


def _require_same_secrets(attempt: Attempt, bench: Workbench) -> None:
    if not fingerprint_matches(attempt.secrets, bench.secrets, attempt.name):
        names = ", ".join(attempt.secrets.split()[:-1])
        raise UsageError(
            f"{attempt.job} was started with another value of {names}, so its log cannot be masked",
            fix=f"set it as it was, or `farm cancel {bench.run}` and then `farm retry {bench.run}`",
        )
