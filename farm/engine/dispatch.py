"""Takes a job that is ready to a node, and through as many tries as it is owed."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from farm.engine.attempt import NodeTry, OutOfMemory
from farm.engine.fleet import Fleet
from farm.engine.health import HealthMonitor
from farm.engine.leftovers import leftovers, remove_attempts
from farm.engine.lending import Lending
from farm.engine.mailbox import Mailbox
from farm.engine.patience import TRIES
from farm.engine.scheduler import Grant, Scheduler, Ticket
from farm.engine.watcher import Watcher
from farm.engine.workbench import Workbench
from farm.errors import Fault, NodeUnreachable
from farm.jobs.environment import Bare
from farm.jobs.job import Job
from farm.jobs.outcome import Outcome
from farm.jobs.request import Needs
from farm.nodes.host import Busy
from farm.store.attempts import Attempt, Ending

_FIRST_BUSY_PAUSE, _LONGEST_BUSY_PAUSE = 0.02, 2.0


class _History(Struct):
    """What a job has been through in this execution."""

    job: Job
    ticket: Ticket | None = None
    faults: list[str] = []  # the node of each
    most_cores: int = 0
    turned_away: str = ""


class _Listener(Struct):
    mailbox: Mailbox
    on_wait: Callable[[str], None]
    on_leave: Callable[[], None]

    def waits(self, reason: str) -> None:
        self.mailbox.post(partial(self.on_wait, reason))

    def left_slot(self) -> None:
        self.mailbox.post(self.on_leave)


class Dispatcher:
    """Used only from the mailbox's thread."""

    def __init__(
        self,
        bench: Workbench,
        fleet: Fleet,
        mailbox: Mailbox,
        *,
        finish: Callable[[Job, Outcome], None],
        again: Callable[[Job], None],
    ) -> None:
        self._bench = bench
        self._store = bench.store
        self._fleet = fleet
        self._mailbox = mailbox
        self._finish = finish
        self._again = again
        clusters = {name for name, entry in fleet.inventory.items() if entry.slurm is not None}
        self._scheduler = Scheduler((), clusters)
        self.lending = Lending(bench, fleet, mailbox, self._scheduler)
        self._health = HealthMonitor(fleet, mailbox, bench.patience, self.sweep)
        self._histories: dict[str, _History] = {}
        self._unexplained: set[str] = set()
        self._refusals: Counter[str] = Counter()  # in a row, by node
        self._crowd: set[str] = set()
        self.watchers: dict[str, Watcher] = {}
        self.tries: dict[str, NodeTry] = {}
        self.removals = 0

    def submit(self, job: Job, needs: Needs, priority: float, seconds: float) -> None:
        history = self._history(job)
        ticket = Ticket(job=job.id, needs=needs, priority=priority, seconds=seconds)
        self._queue(history, replace(ticket, faulted=frozenset(history.faults)))

    def ran_out_of_memory(self, job: Job, cores: int) -> None:
        self._history(job).most_cores = max(1, cores // 2)

    def take_up(self, job: Job, attempt: Attempt) -> None:
        """One that an earlier controller started."""
        self._history(job)
        gpus = ("any",) if attempt.gpu else ()
        grant = Grant(
            job=job.id, node=attempt.node, slots=attempt.slots, gpus=gpus, wide=attempt.slots > 1
        )
        self._scheduler.hold(grant)
        self._health.seen_up.add(attempt.node)
        self._bench.journal.info("reattached", job=job.id, node=attempt.node, attempt=attempt.name)
        self._run(grant, attempt)

    def fill_slots(self) -> None:
        for grant in self._scheduler.assign():
            self._unexplained.discard(grant.job)
            self._run(grant)
        self.lending.review()
        if self._unexplained:
            stranded = self._scheduler.stranded()
            with self._store.database.transaction():
                for job in self._unexplained.intersection(self._scheduler.waiting()):
                    turned_away = "" if job in stranded else self._histories[job].turned_away
                    self._wait(job, turned_away or self._scheduler.reason(job))
            self._unexplained.clear()

    def review_nodes(self) -> None:
        """Takes in changes of health, and ends the jobs that no node will ever take."""
        if (nodes := self._fleet.nodes()) != self._scheduler.nodes:
            self._scheduler.set_nodes(nodes, self._fleet.lapsed())
            self._unexplained.update(self._scheduler.waiting())
        stranded = self._scheduler.stranded()
        self._health.look({node.name for found in stranded.values() for node in found.troubled})
        for job, found in stranded.items():
            if all(self._health.given_up(node) for node in found.troubled):
                self._scheduler.withdraw(job)
                self._finish(self._histories[job].job, found.outcome())

    def sweep(self, node: str = "") -> None:
        found = leftovers(self._fleet, self._bench.run)
        self._remove([attempt for attempt in found if node in ("", attempt.node)])

    def _history(self, job: Job) -> _History:
        return self._histories.setdefault(job.id, _History(job))

    def _queue(self, history: _History, ticket: Ticket) -> None:
        history.ticket = ticket
        self._scheduler.submit(ticket)
        self._unexplained.add(ticket.job)

    def _run(self, grant: Grant, attempt: Attempt | None = None) -> None:
        history, node = self._histories[grant.job], grant.node
        one = NodeTry(self._bench, self._fleet, history.job, grant, history.most_cores)
        one.attempt, self.tries[grant.job] = attempt, one
        if node not in self.watchers:
            self.watchers[node] = Watcher(self._fleet, node, self._bench.patience, self._crowd)
        listener = _Listener(
            self._mailbox, partial(self._tell, one), partial(self._scheduler.release, grant)
        )
        environment = history.ticket.needs.environment if history.ticket else Bare()
        self._mailbox.spawn(
            partial(one.run, environment, self.watchers[node], listener), partial(self._ended, one)
        )
        if attempt is None and not history.turned_away:
            self._wait(grant.job, f"starting on {node}")

    def _tell(self, one: NodeTry, waits: str) -> None:
        assert one.attempt is not None
        if waits:
            self._wait(one.job.id, waits)
            return
        self.lending.begin(one.job.id, one.aids)
        self._histories[one.job.id].turned_away = ""
        del self._refusals[one.grant.node]
        self._store.jobs.go_on(self._bench.run, one.job.id, one.grant.node, one.attempt.started)

    def _ended(self, one: NodeTry, end: Outcome | Busy | OutOfMemory | Fault) -> None:
        job, node = one.job, one.grant.node
        del self.tries[job.id]
        self.lending.end(job.id)
        if isinstance(end, Busy):
            self._turned_away(one.grant, end)
            return
        self._scheduler.release(one.grant)
        with self._store.database.transaction():
            if one.attempt:
                self._store.attempts.end(one.attempt.name, _ending(end))
            if isinstance(end, Fault):
                self._faulted(one, end)
            elif isinstance(end, OutOfMemory):
                self.ran_out_of_memory(job, end.cores)
                cores = self._histories[job.id].most_cores
                self._note(job, f"ran out of memory on {node}; trying once more with {cores} cores")
                self._again(job)
            else:
                if one.attempt:
                    self._health.worked(node)
                else:
                    self._store.jobs.start(self._bench.run, job.id, node, one.began)
                self._bench.ran_on[job.id] = node
                self._finish(job, end)
        if one.attempt and _ending(end) != "abandoned":
            self._remove([one.attempt])

    def _faulted(self, one: NodeTry, fault: Fault) -> None:
        job, node = one.job, one.grant.node
        faults = self._histories[job.id].faults
        faults.append(node)
        self._health.faulted(node, fault.message)
        self.review_nodes()
        if len(faults) < TRIES:
            self._note(job, f"{node}: {fault.message}; trying again")
            pause = self._bench.patience.pause * (len(faults) - 1)
            self._mailbox.later(pause, partial(self._again, job))
            return
        reason = f"{node}: {fault.message} (tried {len(faults)} times)"
        self._note(job, reason)
        self._finish(job, Outcome("error", reason, fix=fault.fix or "mend it, then `farm resume`"))

    def _turned_away(self, grant: Grant, busy: Busy) -> None:
        """Another controller holds the slots, or someone is using the GPU."""
        history, pair = self._histories[grant.job], (grant.job, grant.node)
        assert history.ticket is not None
        refusals = min(self._refusals[grant.node], 16)
        self._refusals[grant.node] += 1
        pause = min(_FIRST_BUSY_PAUSE * 2**refusals, _LONGEST_BUSY_PAUSE)
        # The slots stay taken for a while, or every waiting job would ask in turn.
        self._mailbox.later(0 if grant.gpus else pause, partial(self._scheduler.release, grant))
        self._scheduler.paused.add(pair)
        self._mailbox.later(1.5 * pause, partial(self._scheduler.paused.discard, pair))
        history.turned_away = f"waiting for {grant.node}: {busy.reason}"
        # A wide job that has waited a while makes do with less, and then asks for all again.
        most_slots = grant.slots // 2 if pause == _LONGEST_BUSY_PAUSE else 0
        self._queue(history, replace(history.ticket, most_slots=most_slots))

    def _remove(self, attempts: list[Attempt]) -> None:
        def removed(_: object) -> None:
            self.removals -= 1

        if attempts:
            self.removals += 1
            self._mailbox.spawn(partial(remove_attempts, self._fleet, attempts), removed)

    def _note(self, job: Job, what: str) -> None:
        self._bench.log(job.id).line(f"farm: {what}")
        self._bench.journal.warning(what, job=job.id)
        self._wait(job.id, what)

    def _wait(self, job: str, reason: str) -> None:
        self._store.jobs.wait(self._bench.run, job, self._bench.masker.text(reason))


def _ending(end: Outcome | OutOfMemory | Fault) -> Ending:
    if isinstance(end, Fault):
        return "abandoned" if isinstance(end, NodeUnreachable) else "fault"
    return "memory" if isinstance(end, OutOfMemory) else "judged"
