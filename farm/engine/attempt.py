"""One try of a job on a node, from preparing its environment to judging its result."""

import os
import re
import time
from collections.abc import Callable
from typing import Protocol

import tenacity
from msgspec import Struct

from farm.engine.fleet import Fleet, with_fix
from farm.engine.joblog import AttemptLog
from farm.engine.masking import fingerprint
from farm.engine.patience import TRIES
from farm.engine.scheduler import Grant
from farm.engine.watcher import Unwatched, Watcher
from farm.engine.workbench import Workbench
from farm.errors import Fault, NodeRefused, NodeUnreachable
from farm.jobs.environment import Environment
from farm.jobs.job import Job, NodeWork
from farm.jobs.outcome import Outcome
from farm.jobs.request import Aid, Request, Result, Site
from farm.jobs.tree import Tree
from farm.nodes.host import Busy, Claim, Prepared, Progress
from farm.store.attempts import Attempt
from farm.store.nodes import address


class OutOfMemory(Struct, frozen=True):
    cores: int


class Listener(Protocol):
    """Called from the try's thread."""

    def waits(self, reason: str) -> None:
        """Empty when it runs."""

    def left_slot(self) -> None: ...


class NodeTry:
    def __init__(
        self, bench: Workbench, fleet: Fleet, job: Job, grant: Grant, most_cores: int = 0
    ) -> None:
        """`most_cores` is set on the one try after running out of memory."""
        assert isinstance(job.work, NodeWork)
        self.job = job
        self.grant = grant
        self.began = time.time()
        self.attempt: Attempt | None = None
        self.starting = False
        self.aids: tuple[Aid, ...] = ()
        self._bench = bench
        self._fleet = fleet
        self._work = job.work
        self._most_cores = most_cores
        self._host = fleet.host(grant.node)
        self._log = bench.log(job.id)

    def run(
        self, environment: Environment, watcher: Watcher, listener: Listener
    ) -> Outcome | Busy | OutOfMemory | Fault:
        """With `attempt` set beforehand, takes up that one."""
        try:
            if self.attempt is None and (settled := self._begin(environment)) is not None:
                return settled
            return self._see_through(watcher, listener)
        except Unwatched:
            return Outcome("cancelled")
        except Fault as fault:
            self._bench.raise_if_store_failed(fault)
            self._look_at_node(fault)
            return fault
        except Exception as error:
            return self._bench.outcome_of(self.job, error)

    def _begin(self, environment: Environment) -> Outcome | Busy | None:
        grant = self.grant
        prepared = self._host.prepare(environment, self._log.line)
        site = Site(
            node=grant.node,
            machine=prepared.machine,
            image=prepared.image,
            cores=min(grant.cores, self._most_cores or grant.cores),
            memory_mib=grant.memory_mib,
        )
        size_before = self._log.size()
        request = self._bench.call(self.job, lambda context: self._work.request(context, site))
        if isinstance(request, Outcome):
            return request
        self.starting, self.aids = True, request.aids
        try:
            if self._bench.stopping.is_set():
                raise Unwatched
            busy = self._start(request, prepared, site)
        finally:
            self.starting = False
        if busy is not None:
            self._log.cut(size_before)  # or each refusal would repeat the request's lines
        return busy

    def _start(self, request: Request, prepared: Prepared, site: Site) -> Busy | None:
        bench, grant = self._bench, self.grant
        readable = re.sub("[^a-z0-9]+", "-", self.job.id.lower())[:24].strip("-")
        name = f"r{bench.run}-{readable}-{os.urandom(4).hex()}"
        secrets = {key: bench.secrets[key] for key in request.secrets if key in bench.secrets}
        size = self._log.size()
        self.attempt = Attempt(
            name=name,
            run=bench.run,
            job=self.job.id,
            node=grant.node,
            address=address(self._fleet.inventory[grant.node]),
            slots=grant.slots,
            gpu=bool(grant.gpus),
            site=site,
            secrets=fingerprint(secrets, name),
            log_start=size,
            log_read=0,
            log_written=size,
            started=self.began,
        )
        bench.store.attempts.add(self.attempt)
        claim = Claim(slots=grant.slots, of_slots=grant.of_slots, gpus=grant.gpus, cores=site.cores)
        busy = bench.retrying(self.job)(self._host.start, name, request, prepared, claim, secrets)
        if busy is not None:
            self.attempt = None
            bench.store.attempts.forget(name)
        else:
            bench.journal.info("started", job=self.job.id, node=grant.node, attempt=name)
        return busy

    def _see_through(self, watcher: Watcher, listener: Listener) -> Outcome | OutOfMemory:
        assert self.attempt is not None
        if self._bench.stopping.is_set():
            if self._bench.store.runs.get(self._bench.run).cancel_requested:
                self._host.remove(self.attempt.name)  # it landed too late for the cancel
            raise Unwatched
        log = AttemptLog(self._log, self.attempt, self._bench.store.attempts)
        listener.waits("")
        end = watcher.follow(self.attempt.name, log, listener.waits)
        if self._bench.stopping.is_set():
            raise Unwatched
        if end.state == "lost":
            raise Fault(f"the job was lost: {end.reason or 'it left no exit code'}")
        if end.fault:
            raise Fault(end.fault)
        listener.left_slot()
        if end.ended_by == "memory" and not self._most_cores:
            return OutOfMemory(self.attempt.site.cores)
        return self._judge(self.attempt, end, log)

    def _judge(self, attempt: Attempt, end: Progress, log: AttemptLog) -> Outcome:
        outputs = self._collect(lambda: self._host.collect(attempt.name))
        lines: list[str] = []  # kept back, since the judge may be reading the job's log
        spare = self._bench.scratch / attempt.name
        try:
            result = Result(
                exit_code=end.exit_code,
                ended_by=end.ended_by,
                outputs=outputs,
                log=log.alone(spare),
                site=attempt.site,
            )
            with self._bench.context(self.job, lines.append) as context:
                return self._work.judge(context, result)
        finally:
            spare.unlink(missing_ok=True)
            for line in lines:
                self._log.line(line)

    def _collect(self, collect: Callable[[], Tree]) -> Tree:
        """The work is done, so its node gets the whole grace to hand it over."""
        deadline = time.monotonic() + self._bench.patience.grace

        def give_up(state: tenacity.RetryCallState) -> bool:
            silent = state.outcome and isinstance(state.outcome.exception(), NodeUnreachable)
            return state.attempt_number >= TRIES and not (silent and time.monotonic() < deadline)

        return self._bench.retrying(self.job).copy(stop=give_up)(collect)

    def _look_at_node(self, fault: Fault) -> None:
        """Before its slot is offered again."""
        node = self.grant.node
        if isinstance(fault, NodeUnreachable | NodeRefused):
            self._fleet.set_trouble(node, f"down: {with_fix(fault)}")
        elif not self._fleet.record(node).trouble and not self._bench.stopping.is_set():
            self._fleet.probe_node(node)
