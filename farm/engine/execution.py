"""Drives one run's jobs to their outcomes."""

import os
import time
from collections import deque
from collections.abc import Sequence

from msgspec.structs import replace

from farm.engine.dispatch import Dispatcher
from farm.engine.fleet import Fleet
from farm.engine.graph import Graph
from farm.engine.mailbox import Mailbox
from farm.engine.resumption import earlier_work
from farm.engine.workbench import Workbench
from farm.jobs.job import ControllerWork, Job, NodeWork
from farm.jobs.outcome import Outcome
from farm.jobs.request import Needs

_TICK = 0.25  # seconds between looks at the store and at the nodes' health
_CONTROLLER_JOBS = max(4, os.cpu_count() or 1)  # some of them only wait for a download
_LONGEST_TIDYING = 60.0


class Execution:
    def __init__(self, bench: Workbench, fleet: Fleet, jobs: Sequence[Job]) -> None:
        self._bench = bench
        self._store = bench.store
        self._fleet = fleet
        self._graph = Graph(jobs, bench.outcomes)
        project = self._store.runs.get(bench.run).project
        self._seconds = self._graph.estimates(self._store.jobs.past_times(project))
        self._priorities = self._graph.priorities(self._seconds)
        self._mailbox = Mailbox()
        self._changed: deque[Job] = deque()
        self._ready: list[Job] = []
        self._taken: set[str] = set()
        self._for_controller: list[Job] = []
        self._on_controller = 0
        self._needs_review = True
        self.dispatcher = Dispatcher(
            bench, fleet, self._mailbox, finish=self._finish, again=self._ready.append
        )

    def run(self) -> None:
        """Returns early if the run is cancelled."""
        self._take_up_earlier_work()
        self._changed.extend(self._graph.unfinished())
        self.dispatcher.sweep()
        next_tick = 0.0
        while not self._bench.stopping.is_set():
            if self._needs_review or time.monotonic() >= next_tick:
                self._needs_review, next_tick = False, time.monotonic() + _TICK
                if self._store.runs.get(self._bench.run).cancel_requested:
                    return
                self.dispatcher.review_nodes()
            self.dispatcher.fill_slots()
            self._advance()
            if self._graph.done:
                self._tidy()
                return
            self._mailbox.deliver(_TICK)

    def _take_up_earlier_work(self) -> None:
        earlier = earlier_work(self._bench, self._fleet)
        for job in self._graph.unfinished():
            if job.id in earlier.out_of_memory:
                self.dispatcher.ran_out_of_memory(job, earlier.out_of_memory[job.id])
            if job.id in earlier.running:
                self._taken.add(job.id)
                self.dispatcher.take_up(job, earlier.running[job.id])

    def _advance(self) -> None:
        if self._changed:
            with self._store.database.transaction():
                while self._changed:
                    self._consider(self._changed.popleft())
        if self._ready:
            # Asked together, so that the longest of them is the first to get a slot.
            ready = self._ready.copy()
            self._ready.clear()
            self._mailbox.spawn(lambda: [(job, self._needs(job)) for job in ready], self._submit)
        while self._for_controller and self._on_controller < _CONTROLLER_JOBS:
            job = max(self._for_controller, key=lambda job: self._priorities[job.id])
            self._for_controller.remove(job)
            self._run_here(job)

    def _consider(self, job: Job) -> None:
        if job.id in self._taken:
            return
        if waits := self._graph.waits_for(job):
            self._store.jobs.wait(self._bench.run, job.id, waits)
            return
        self._taken.add(job.id)
        if blocked := self._graph.blocked(job):
            self._finish(job, blocked)
        elif isinstance(job.work, ControllerWork):
            self._store.jobs.wait(self._bench.run, job.id, "waiting for its turn on the controller")
            self._for_controller.append(job)
        else:
            self._store.jobs.wait(self._bench.run, job.id, "looking for a node")
            self._ready.append(job)

    def _needs(self, job: Job) -> Needs | Outcome:
        assert isinstance(job.work, NodeWork)
        return self._bench.call(job, job.work.needs)

    def _submit(self, answers: list[tuple[Job, Needs | Outcome]]) -> None:
        self._needs_review = True
        with self._store.database.transaction():
            for job, needs in answers:
                if isinstance(needs, Outcome):
                    self._finish(job, needs)
                else:
                    self.dispatcher.submit(
                        job, needs, self._priorities[job.id], self._seconds[job.id]
                    )

    def _run_here(self, job: Job) -> None:
        def ended(outcome: Outcome) -> None:
            self._on_controller -= 1
            self._finish(job, outcome)

        assert isinstance(job.work, ControllerWork)
        run = job.work.run
        self._on_controller += 1
        self._store.jobs.start(self._bench.run, job.id, None)
        self._bench.log(job.id).cut(0)  # what a try that was cut off had written
        self._mailbox.spawn(lambda: self._bench.call(job, run), ended)

    def _finish(self, job: Job, outcome: Outcome) -> None:
        mask = self._bench.masker.text
        outcome = replace(
            outcome, reason=mask(outcome.reason), cause=mask(outcome.cause), fix=mask(outcome.fix)
        )
        self._store.jobs.finish(self._bench.run, job.id, outcome)
        self._bench.journal.info("ended", job=job.id, state=outcome.state, reason=outcome.reason)
        self._bench.outcomes[job.id] = outcome
        self._changed.extend(self._graph.finish(job.id, outcome))

    def _tidy(self) -> None:
        deadline = time.monotonic() + _LONGEST_TIDYING
        while (
            self.dispatcher.removals or self.dispatcher.lending.moving
        ) and time.monotonic() < deadline:
            if self._bench.stopping.is_set():
                return
            self._mailbox.deliver(_TICK)
