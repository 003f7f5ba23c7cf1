"""One bash on a node, and the framing of questions and answers (see scripts/serve.sh)."""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from farm.errors import Fault, NodeUnreachable
from farm.nodes.connection import Channel


class Payload(Struct, frozen=True):
    """A function's standard input."""

    size: int
    chunks: Iterable[bytes]


class Session:
    def __init__(self, node: str, channel: Channel) -> None:
        self._node = node
        self._channel = channel
        # Random, so that neither a login banner nor a job's log can pass for the end of an answer.
        self.mark = os.urandom(16).hex()
        self.ready = False  # between an answer's end and the next question
        self.broken = False

    def load(self, library: str) -> None:
        text = f"{library}\nfarm_serve {self.mark}\n".encode()
        self._send(b'eval "$(head -c %d)"; exit\n%b' % (len(text), text))
        for _chatter in self.answer(60):
            pass

    def ask(self, function: str, arguments: Sequence[str], payload: Payload | None = None) -> None:
        self.ready = False
        line = shlex.join([function, *arguments]).encode(errors="surrogateescape")
        size = b"%d" % payload.size if payload else b"-"
        self._send(b"%b %d %b\n%b" % (self.mark.encode(), len(line), size, line))
        for chunk in payload.chunks if payload else ():
            self._send(chunk)

    def answer(self, patience: float) -> Iterator[bytes]:
        """The output as it comes. Raises `Fault`, with its last words, if the function failed."""
        end = f"{self.mark}=".encode()
        held = last = b""
        while True:
            held += self._receive(patience, last + held)
            output, found, status = held.partition(end)
            if found and status.endswith(b"\n"):
                break
            if not found and len(held) > len(end):
                output, held = held[: -len(end)], held[-len(end) :]
                last = (last + output[-1000:])[-1000:]
                yield output
        self.ready = True
        if int(status):
            words = _last_words(last + output) or f"a command ended with status {int(status)}"
            raise Fault(words, where=self._node)
        yield output

    def become(self, command: Sequence[str]) -> Channel:
        self.ask("farm_become", command)
        for _nothing in self.answer(60):
            pass
        return self._channel

    def close(self) -> None:
        self._channel.close()

    def _send(self, data: bytes) -> None:
        try:
            self._channel.send(data)
        except OSError as error:
            raise self._lost(f"the connection was lost: {error}") from error

    def _receive(self, patience: float, so_far: bytes) -> bytes:
        try:
            data = self._channel.receive(patience)
        except TimeoutError as error:
            raise self._lost(f"no answer for {patience:.0f} s") from error
        except OSError as error:
            raise self._lost(f"the connection was lost: {error}") from error
        if not data:
            words = _last_words(so_far[-200:])
            said = f" after: {words}" if words and words.isprintable() else ""
            raise self._lost(f"the connection was closed{said}")
        return data

    def _lost(self, message: str) -> NodeUnreachable:
        self.broken = True
        return NodeUnreachable(message, where=self._node)


def _last_words(output: bytes) -> str:
    return "; ".join(output[-1000:].decode(errors="replace").strip().splitlines()[-3:])
