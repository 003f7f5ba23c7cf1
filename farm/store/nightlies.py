"""The record of each nightly, known by the folder of its recipe, and of each time it woke."""

import time
from typing import Literal

from msgspec import Struct

from farm.jobs.outcome import Verdict
from farm.store.database import Database

TickResult = Literal["running", "built", "skipped", "error"]


class NightlyRecord(Struct, frozen=True, kw_only=True):
    folder: str
    project: str
    schedule: str  # empty when nothing is known to start it
    since: float  # when it got this schedule


class Tick(Struct, frozen=True, kw_only=True):
    """One `farm nightly`. `error` is a fault outside the run, as in fetching or publishing."""

    id: int
    folder: str
    started: float
    finished: float | None
    result: TickResult
    reason: str
    run: int | None  # the one it built; for `skipped`, the one that still stands
    fingerprint: str  # of that run's inputs


class Nightlies:
    def __init__(self, database: Database) -> None:
        self._database = database

    def register(self, folder: str, project: str, schedule: str | None = None) -> None:
        """With None, the schedule stays as it is."""
        with self._database.transaction():
            self._database.query(
                "INSERT INTO nightlies VALUES (?, ?, '', ?)"
                " ON CONFLICT (folder) DO UPDATE SET project = excluded.project",
                *(folder, project, time.time()),
            )
            if schedule is not None:
                self._database.query(
                    "UPDATE nightlies SET schedule = ?1, since = ?2"
                    " WHERE folder = ?3 AND schedule != ?1",
                    *(schedule, time.time(), folder),
                )

    def unschedule(self, folder: str) -> None:
        self._database.query("UPDATE nightlies SET schedule = '' WHERE folder = ?", folder)

    def all(self) -> list[NightlyRecord]:
        rows = self._database.query("SELECT * FROM nightlies ORDER BY project, folder")
        return [NightlyRecord(**row) for row in rows]

    def begin(self, folder: str) -> int:
        """The caller holds the nightly's lock, so a tick that is still `running` was cut off."""
        with self._database.transaction():
            self._database.query(
                "UPDATE ticks SET result = 'error', reason = 'it was cut off'"
                " WHERE folder = ? AND result = 'running'",
                folder,
            )
            rows = self._database.query(
                "INSERT INTO ticks (folder, started) VALUES (?, ?) RETURNING id",
                *(folder, time.time()),
            )
        return int(rows[0]["id"])

    def attach(self, tick: int, run: int, fingerprint: str) -> None:
        self._database.query(
            "UPDATE ticks SET run = ?, fingerprint = ? WHERE id = ?", run, fingerprint, tick
        )

    def finish(self, tick: int, result: TickResult, reason: str = "") -> None:
        self._database.query(
            "UPDATE ticks SET result = ?, reason = ?, finished = ? WHERE id = ?",
            *(result, reason, time.time(), tick),
        )

    def ticks(self, folder: str, limit: int = 30) -> list[Tick]:
        """Newest first."""
        rows = self._database.query(
            "SELECT * FROM ticks WHERE folder = ? ORDER BY id DESC LIMIT ?", folder, limit
        )
        return [Tick(**row) for row in rows]

    def last_with_run(self, folder: str) -> Tick | None:
        rows = self._database.query(
            "SELECT * FROM ticks WHERE folder = ? AND run IS NOT NULL ORDER BY id DESC LIMIT 1",
            folder,
        )
        return Tick(**rows[0]) if rows else None

    def last_good_run(self, folder: str, *, before: int | None = None) -> int | None:
        rows = self._database.query(
            "SELECT max(run) AS run FROM ticks JOIN runs ON runs.id = run"
            " WHERE ticks.folder = ? AND run < ? AND verdict IN ('ready', 'partial')",
            *(folder, before or 2**62),
        )
        run: int | None = rows[0]["run"]
        return run

    def told(self, folder: str, receiver: str) -> Verdict | None:
        rows = self._database.query(
            "SELECT verdict FROM told WHERE folder = ? AND receiver = ?", folder, receiver
        )
        return rows[0]["verdict"] if rows else None

    def tell(self, folder: str, receiver: str, verdict: Verdict) -> None:
        self._database.query(
            "INSERT OR REPLACE INTO told VALUES (?, ?, ?)", folder, receiver, verdict
        )
