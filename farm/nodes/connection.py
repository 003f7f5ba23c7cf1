"""How a node is reached."""

from collections.abc import Sequence
from typing import Protocol

# -p keeps $BASH_ENV and exported functions out of our shell.
BASH = ("bash", "-p", "-s")


class Channel(Protocol):
    """The input and output of one bash on a node. A broken channel raises `OSError`."""

    def send(self, data: bytes) -> None: ...

    def receive(self, timeout: float | None) -> bytes:
        """What has arrived, or b"" at the end. Raises `TimeoutError` if nothing does."""

    def close(self) -> None: ...


class Connection(Protocol):
    """It needs only bash on the node."""

    remote: bool

    def open(self) -> Channel:
        """Start `BASH`, connecting first if need be. Raises `NodeUnreachable` or `NodeRefused`."""

    def interact(self, command: Sequence[str]) -> int:
        """Run a command on the user's terminal."""

    def close(self) -> None: ...
