"""What every job of one run works with, and how its exceptions become outcomes."""

import errno
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import tenacity

from farm.engine.joblog import JobLog
from farm.engine.journal import open_journal
from farm.engine.masking import Masker
from farm.engine.patience import TRIES, patience_from_environment
from farm.errors import FarmError, Fault, NodeRefused, ProjectError, StoreError, UsageError
from farm.jobs.job import Cache, Context, Job, NodeWork
from farm.jobs.outcome import Outcome
from farm.store.disk import is_full
from farm.store.home import Store

Answer = TypeVar("Answer")


class StoreFailed(StoreError):
    """Nothing more can be recorded."""


class Workbench:
    def __init__(self, store: Store, run: int, cache: Cache, secrets: Mapping[str, str]) -> None:
        self.store = store
        self.run = run
        self.cache = cache
        self.secrets = secrets
        self.patience = patience_from_environment()
        self.masker = Masker(secrets.values())
        self.stopping = threading.Event()
        self.outcomes = store.jobs.outcomes(run)
        self.ran_on = {record.id: record.node for record in store.jobs.of_run(run) if record.node}
        self.scratch = store.run_folder(run) / "scratch"
        for folder in (self.scratch, store.run_folder(run) / "logs"):
            folder.mkdir(parents=True, exist_ok=True)
        self.journal = open_journal(store.run_folder(run) / "farm.log", self.masker)

    def log(self, job: str) -> JobLog:
        return JobLog(self.store.log_path(self.run, job), self.masker)

    @contextmanager
    def context(self, job: Job, log: Callable[[str], None] | None = None) -> Iterator[Context]:
        before = job.after + job.awaits
        scratch = Path(tempfile.mkdtemp(dir=self.scratch))
        try:
            yield Context(
                upstream={id: self.outcomes[id] for id in before},
                nodes={id: self.ran_on[id] for id in before if id in self.ran_on},
                blobs=self.store.blobs,
                cache=self.cache,
                scratch=scratch,
                log=log or self.log(job.id).line,
            )
        except Exception as error:
            # Asked now, since emptying the scratch folder may make room again.
            self.raise_if_store_failed(error)
            raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def retrying(self, job: Job) -> tenacity.Retrying:
        """Tries again after a fault, where it stands."""
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, Fault) and not isinstance(error, NodeRefused)
            ),
            stop=tenacity.stop_after_attempt(TRIES) | tenacity.stop_when_event_set(self.stopping),
            wait=tenacity.wait_exponential(multiplier=self.patience.pause, max=10),
            before_sleep=lambda state: self.journal.warning(
                "trying again", job=job.id, fault=str(state.outcome and state.outcome.exception())
            ),
            reraise=True,
        )

    def call(self, job: Job, step: Callable[[Context], Answer]) -> Answer | Outcome:
        """A step of the job's work that runs here, so that no node is to blame for its faults."""

        def say(line: str) -> None:
            self.log(job.id).line(line)
            if isinstance(job.work, NodeWork):  # it is still waiting, perhaps for a long download
                self.store.jobs.wait(self.run, job.id, self.masker.text(line))

        def once() -> Answer:
            with self.context(job, say) as context:
                return step(context)

        try:
            return self.retrying(job)(once)
        except Exception as error:
            return self.outcome_of(job, error)

    def outcome_of(self, job: Job, error: Exception) -> Outcome:
        self.raise_if_store_failed(error)
        if not isinstance(error, FarmError):
            self.journal.error("unexpected exception", job=job.id, exc_info=error)
            return Outcome(
                "error",
                f"farm itself failed: {type(error).__name__}: {error}",
                fix=f"report it, with {self.store.run_folder(self.run) / 'farm.log'}",
            )
        self.log(job.id).line(f"farm: {error}")
        reason = f"{error.where}: {error.message}" if error.where else error.message
        own = isinstance(error, ProjectError | UsageError)
        return Outcome("failed" if own else "error", reason, fix=error.fix)

    def raise_if_store_failed(self, error: BaseException) -> None:
        """That is no job's fault: the run stops where it is, and can be resumed."""
        if isinstance(error, StoreFailed):
            raise error
        no_room = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        if no_room or is_full(self.store.home):
            problem = "the store's disk is full"
        elif isinstance(error, StoreError) and isinstance(error.__cause__, sqlite3.Error):
            problem = error.message
        else:
            return
        raise StoreFailed(
            f"{problem}; jobs that had started go on running",
            where=str(self.store.home),
            fix=f"make room (`farm gc` helps), then `farm resume {self.run}`",
        ) from error
