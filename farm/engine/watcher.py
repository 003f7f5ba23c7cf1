"""Follows all of a run's attempts on one node, in one round trip at a time."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from msgspec import Struct

from farm.engine.fleet import Fleet, with_fix
from farm.engine.joblog import AttemptLog
from farm.engine.patience import Patience
from farm.errors import Fault, NodeUnreachable
from farm.nodes.host import Progress

_QUICKEST, _SLOWEST = 0.005, 1.0  # seconds between polls
_HINTED = 0.5  # where the node says when an attempt ends, polls only keep the logs fresh
_FLEET_POLLS_A_SECOND = 30


class Unwatched(Exception):
    """The run was stopped before the attempt had ended."""


class _Followed(Struct):
    log: AttemptLog
    tell: Callable[[str], None]
    end: Future[Progress]
    since: float
    waits: str = ""


class Watcher:
    def __init__(self, fleet: Fleet, node: str, patience: Patience, crowd: set[str]) -> None:
        """`crowd` is shared by a run's watchers, and names the nodes that have work."""
        self._fleet = fleet
        self._node = node
        self._host = fleet.host(node)
        self._patience = patience
        self._crowd = crowd
        self._followed: dict[str, _Followed] = {}
        self._wake = threading.Event()
        self._closing = False
        self._silent_since: float | None = None
        self._round_trip = _QUICKEST
        self._hinted = False
        self._host.notify(self._hint)
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def follow(self, attempt: str, log: AttemptLog, tell: Callable[[str], None]) -> Progress:
        """Blocks until it has ended or is lost. `tell` hears why it waits, and "" when it runs."""
        followed = self._followed[attempt] = _Followed(log, tell, Future(), time.monotonic())
        self._wake.set()
        return followed.end.result()

    def close(self, patience: float = 0) -> None:
        """Reads the logs one last time."""
        self._closing = True
        self._wake.set()
        self._thread.join(patience)

    def _hint(self) -> None:
        self._hinted = True
        self._wake.set()

    def _watch(self) -> None:
        pause: float | None = None
        while True:
            self._wake.wait(pause)
            self._wake.clear()
            last, followed = self._closing, dict(self._followed)
            try:
                pause = self._poll(followed) if followed else None
            except Exception as error:
                self._fail(followed, error)
            if not self._followed:
                self._crowd.discard(self._node)
            if last:
                self._fail(dict(self._followed), Unwatched())
                return

    def _poll(self, followed: dict[str, _Followed]) -> float:
        """Gives the seconds until the next poll."""
        self._crowd.add(self._node)
        began = time.monotonic()
        try:
            answers = self._host.poll({name: one.log.read for name, one in followed.items()})
        except Fault as fault:
            return self._silent(followed, fault)
        now = time.monotonic()
        self._round_trip += (min(now - began, 4 * self._round_trip) - self._round_trip) / 4
        if self._silent_since is not None:
            self._silent_since = None
            self._fleet.set_trouble(self._node, "")
        for name, progress in answers.items():
            self._take(name, followed[name], progress)
        if any(progress.more for progress in answers.values()):
            return 0
        # The cost of polls and the time lost between them add up to the least at this interval.
        age = now - max(one.since for one in followed.values())
        pause = _HINTED if self._hinted else math.sqrt(self._round_trip * age)
        fair = (len(self._crowd) - 1) / _FLEET_POLLS_A_SECOND
        return min(_SLOWEST, max(_QUICKEST, pause, fair))

    def _take(self, name: str, followed: _Followed, progress: Progress) -> None:
        over = progress.state in ("ended", "lost") and not progress.more
        followed.log.write(progress.log, final=over and progress.state == "ended")
        if over:
            del self._followed[name]
            followed.end.set_result(progress)
        elif progress.state == "queued":
            _tell(followed, f"queued on {self._node}: {progress.reason or 'no reason given'}")
        else:
            _tell(followed, "")

    def _silent(self, followed: dict[str, _Followed], fault: Fault) -> float:
        now, grace = time.monotonic(), self._patience.grace
        if self._silent_since is None:
            self._silent_since = now
            self._fleet.set_trouble(self._node, f"down: {with_fix(fault)}")
        if now - self._silent_since >= grace:
            self._silent_since = None
            message = f"out of reach for {grace:g} s: {fault.message}"
            raise NodeUnreachable(message, fix=fault.fix)
        for one in followed.values():
            _tell(one, f"{self._node} is out of reach, and is given {grace:g} s to come back")
        return min(max(self._patience.pause, (now - self._silent_since) / 4), 10)

    def _fail(self, followed: dict[str, _Followed], error: Exception) -> None:
        for name, one in followed.items():
            if self._followed.pop(name, None):
                one.end.set_exception(error)


def _tell(followed: _Followed, waits: str) -> None:
    if waits != followed.waits:
        followed.waits = waits
        followed.tell(waits)
