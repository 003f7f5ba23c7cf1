"""Outcomes by key, shared by all the runs of a store."""

import os
import time

import msgspec

from farm.config.values import size_bytes
from farm.errors import UsageError
from farm.jobs.outcome import Outcome
from farm.store.blobs import BlobStore
from farm.store.database import Database

DEFAULT_SIZE = "20G"
_DOWNLOAD = "download/"  # pinned by hash, so no run can put a wrong one there or get a stale one


def size_limit() -> int:
    try:
        return size_bytes(os.environ.get("FARM_CACHE_SIZE") or DEFAULT_SIZE)
    except UsageError as error:
        raise UsageError(error.message, where="FARM_CACHE_SIZE", fix=error.fix) from error


class StoreCache:
    def __init__(
        self, database: Database, blobs: BlobStore, *, read: bool = True, write: bool = True
    ) -> None:
        """Downloads are read and written whatever `read` and `write` say."""
        self._database = database
        self._blobs = blobs
        self._read = read
        self._write = write

    def get(self, key: str) -> Outcome | None:
        download = key.startswith(_DOWNLOAD)
        if not (self._read or download):
            return None
        rows = self._database.query("SELECT outcome, verified FROM cache WHERE key = ?", key)
        if not rows:
            return None
        now = time.time()
        outcome = self._intact(rows[0]["outcome"], rows[0]["verified"] if download else 0)
        if outcome is None:
            self._database.query("DELETE FROM cache WHERE key = ?", key)
        else:
            self._database.query(
                "UPDATE cache SET used = ?, verified = ? WHERE key = ?", now, now, key
            )
        return outcome

    def put(self, key: str, outcome: Outcome) -> None:
        if not (self._write or key.startswith(_DOWNLOAD)):
            return
        now = time.time()
        with self._database.transaction():
            self._database.query("DELETE FROM cache WHERE key = ?", key)
            self._database.query(
                "INSERT INTO cache VALUES (?, ?, ?, ?)", key, msgspec.json.encode(outcome), now, now
            )
            for sha256, size in _files(outcome).items():
                self._database.query("INSERT INTO cache_blobs VALUES (?, ?, ?)", key, sha256, size)

    def blobs(self) -> set[str]:
        """The hashes of all the files that entries hold."""
        return {row[0] for row in self._database.query("SELECT DISTINCT sha256 FROM cache_blobs")}

    def size(self) -> int:
        """In bytes. A file that several entries hold counts once."""
        rows = self._database.query(
            "SELECT total(size) FROM (SELECT DISTINCT sha256, size FROM cache_blobs)"
        )
        return int(rows[0][0])

    def evict(self, limit: int | None = None) -> int:
        """Drop the least recently used entries until the rest fit, and give how many went.

        Their files stay until `farm gc` finds that no run holds them either.
        """
        limit = size_limit() if limit is None else limit
        if self.size() <= limit:
            return 0
        # A file is charged to the most recent entry that holds it.
        charges = self._database.query(
            "SELECT used, total(size) AS bytes FROM (SELECT max(used) AS used, size"
            " FROM cache JOIN cache_blobs USING (key) GROUP BY sha256)"
            " GROUP BY used ORDER BY used DESC"
        )
        room = float(limit)
        for used, size in charges:
            room -= size
            if room < 0:
                return len(
                    self._database.query("DELETE FROM cache WHERE used <= ? RETURNING 1", used)
                )
        return 0

    def _intact(self, stored: bytes, trusted_until: float) -> Outcome | None:
        """A file of the right size that is older than `trusted_until` is not read again."""
        try:
            outcome = msgspec.json.decode(stored, type=Outcome)
            for sha256, size in _files(outcome).items():
                status = self._blobs.path(sha256).stat()
                untouched = status.st_size == size and status.st_mtime < trusted_until
                if not (untouched or self._blobs.verify(sha256)):
                    return None
        except (msgspec.DecodeError, FileNotFoundError):
            return None
        return outcome


def _files(outcome: Outcome) -> dict[str, int]:
    return {entry.content: entry.size for entry in outcome.outputs if entry.is_file}
