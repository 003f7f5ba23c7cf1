"""The record of each job."""

import sqlite3
import time
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from farm.jobs.job import Job, Stage
from farm.jobs.outcome import Outcome, State
from farm.store.database import Database

_COLUMNS = (
    "id, stage, title, target, targets, after, state, reason, node, attempts, started, finished,"
    " cached"
)


class JobRecord(Struct, frozen=True, kw_only=True):
    id: str
    stage: Stage
    title: str
    target: str | None
    targets: tuple[str, ...]
    after: tuple[str, ...]  # every job that it waited for
    state: State
    reason: str  # why it waits, or why it did not pass
    node: str | None  # None for work on the controller
    attempts: int
    started: float | None
    finished: float | None
    cached: bool


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, run: int, jobs: Sequence[Job]) -> None:
        """Jobs that the run already has keep their records."""
        with self._database.transaction():
            for position, job in enumerate(jobs):
                self._database.query(
                    "INSERT OR IGNORE INTO jobs"
                    " (run, id, position, stage, title, target, targets, after)"
                    " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    *(run, job.id, position, job.stage, job.title, job.target),
                    msgspec.json.encode(job.targets).decode(),
                    msgspec.json.encode(job.after + job.awaits).decode(),
                )

    def of_run(self, run: int) -> list[JobRecord]:
        """In the order of the plan."""
        rows = self._database.query(
            f"SELECT {_COLUMNS} FROM jobs WHERE run = ? ORDER BY position", run
        )
        return [_record(row) for row in rows]

    def outcomes(self, run: int) -> dict[str, Outcome]:
        """Of the jobs that have ended."""
        rows = self._database.query(
            "SELECT id, outcome FROM jobs WHERE run = ? AND outcome IS NOT NULL", run
        )
        return {row["id"]: msgspec.json.decode(row["outcome"], type=Outcome) for row in rows}

    def wait(self, run: int, job: str, reason: str) -> None:
        self._database.query(
            "UPDATE jobs SET state = 'waiting', reason = ?, outcome = NULL, finished = NULL"
            " WHERE run = ? AND id = ?",
            *(reason, run, job),
        )

    def start(self, run: int, job: str, node: str | None) -> None:
        self._database.query(
            "UPDATE jobs SET state = 'running', reason = '', node = ?, started = ?,"
            " attempts = attempts + 1 WHERE run = ? AND id = ?",
            *(node, time.time(), run, job),
        )

    def finish(self, run: int, job: str, outcome: Outcome) -> None:
        self._database.query(
            "UPDATE jobs SET state = ?, reason = ?, cached = ?, finished = ?, outcome = ?"
            " WHERE run = ? AND id = ?",
            *(outcome.state, outcome.reason, outcome.cached, time.time()),
            *(msgspec.json.encode(outcome), run, job),
        )


def _record(row: sqlite3.Row) -> JobRecord:
    fields = dict(row)
    for name in ("targets", "after"):
        fields[name] = tuple(msgspec.json.decode(fields[name]))
    fields["cached"] = bool(fields["cached"])
    return JobRecord(**fields)
