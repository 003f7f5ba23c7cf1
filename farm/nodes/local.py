"""This machine as a node."""

import os
import select
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from farm.errors import NodeRefused
from farm.nodes.connection import BASH, Channel


class LocalChannel:
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, so that Ctrl-C reaches the controller and not the jobs.
            self._process = subprocess.Popen(
                BASH,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=theirs.fileno(),
                cwd="/",
                start_new_session=True,
            )

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def receive(self, timeout: float | None) -> bytes:
        if timeout is not None:
            waiting = select.poll()
            waiting.register(self._socket, select.POLLIN)
            if not waiting.poll(timeout * 1000):
                raise TimeoutError
        return self._socket.recv(1 << 18)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # wakes a thread that is receiving
        if self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGTERM)  # jobs have groups of their own
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
        self._socket.close()


class LocalConnection:
    remote = False

    def open(self) -> Channel:
        try:
            return LocalChannel()
        except FileNotFoundError as error:
            raise NodeRefused("this machine has no bash on PATH", fix="install bash") from error

    def interact(self, command: Sequence[str]) -> int:
        return subprocess.call(command)

    def close(self) -> None:
        """Each channel is closed by its user."""
