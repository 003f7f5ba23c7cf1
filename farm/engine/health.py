"""Keeps an eye on the nodes during a run: sets the failing aside, and lets the mended back."""

import time
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial

from farm.engine.fleet import Fleet
from farm.engine.mailbox import Mailbox
from farm.engine.patience import TRIES, Patience
from farm.jobs.machine import Node

_FAULTS_IN_A_ROW = 3
_PROBE_TROUBLED, _PROBE_HEALTHY = 30.0, 600.0  # seconds apart


class HealthMonitor:
    def __init__(
        self, fleet: Fleet, mailbox: Mailbox, patience: Patience, came_back: Callable[[str], None]
    ) -> None:
        self._fleet = fleet
        self._mailbox = mailbox
        self._patience = patience
        self._came_back = came_back
        self._faults: Counter[str] = Counter()
        self._failed_probes: Counter[str] = Counter()
        self._troubled_since: dict[str, float] = {}
        self._probed = dict.fromkeys(fleet.inventory, time.monotonic())
        self._probing: set[str] = set()
        self.seen_up: set[str] = set()

    def worked(self, name: str) -> None:
        del self._faults[name]

    def faulted(self, name: str, reason: str) -> None:
        self._faults[name] += 1
        if self._faults[name] >= _FAULTS_IN_A_ROW and not self._fleet.record(name).trouble:
            count = self._faults.pop(name)
            self._probed[name] = time.monotonic()
            self._fleet.set_trouble(name, f"set aside: {count} faults in a row, last: {reason}")

    def look(self, needed: Collection[str]) -> None:
        """Probes the nodes that are due. One that a job is waiting for is due sooner."""
        now = time.monotonic()
        for name in self._fleet.inventory:
            if self._is_troubled(name):
                troubled_for = now - self._troubled_since.setdefault(name, now)
                soon = max(self._patience.pause, troubled_for / 4) if name in needed else 1e9
                interval = min(soon, _PROBE_TROUBLED)
            else:
                interval = _PROBE_HEALTHY
                self.seen_up.add(name)
                if self._troubled_since.pop(name, None) is not None:
                    del self._failed_probes[name]
                    self._came_back(name)
            if name not in self._probing and now - self._probed[name] >= interval:
                self._probing.add(name)
                self._mailbox.spawn(
                    partial(self._fleet.probe_node, name), partial(self._done, name)
                )

    def given_up(self, node: Node) -> bool:
        """Only a node that was well during this run is waited for, and for the grace."""
        if node.trouble.startswith("drained"):
            return True
        if node.name not in self._troubled_since or self._failed_probes[node.name] < TRIES - 1:
            return False
        waited = time.monotonic() - self._troubled_since[node.name]
        return node.name not in self.seen_up or waited >= self._patience.grace

    def _done(self, name: str, _: object) -> None:
        self._probing.remove(name)
        self._probed[name] = time.monotonic()
        self._failed_probes[name] += self._is_troubled(name)

    def _is_troubled(self, name: str) -> bool:
        record = self._fleet.record(name)
        return bool(record.trouble or record.docker_trouble)
