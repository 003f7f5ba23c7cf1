"""Threads do the waiting. What they find is handed to one thread, which makes every decision."""

import heapq
import itertools
import queue
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

Answer = TypeVar("Answer")


class Mailbox:
    def __init__(self) -> None:
        self._letters: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._timers: list[tuple[float, int, Callable[[], object]]] = []
        self._serial = itertools.count()

    def post(self, action: Callable[[], object]) -> None:
        """From any thread, or a signal handler."""
        self._letters.put(action)

    def later(self, seconds: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._timers, (time.monotonic() + seconds, next(self._serial), action))

    def spawn(self, call: Callable[[], Answer], then: Callable[[Answer], object]) -> None:
        """An exception from `call` is raised by `deliver`."""

        def work() -> None:
            try:
                self.post(partial(then, call()))
            except Exception as error:
                self.post(partial(_raise, error))

        threading.Thread(target=work, daemon=True).start()

    def deliver(self, longest_wait: float) -> None:
        """Waits for a letter or a timer, then acts on all that are there."""
        if self._timers:
            longest_wait = min(longest_wait, max(0, self._timers[0][0] - time.monotonic()))
        try:
            action = self._letters.get(timeout=longest_wait)
        except queue.Empty:
            pass
        else:
            action()
        for _ in range(self._letters.qsize()):
            self._letters.get()()
        while self._timers and self._timers[0][0] <= time.monotonic():
            heapq.heappop(self._timers)[2]()


def _raise(error: Exception) -> None:
    raise error
