"""Keeps secrets out of logs."""

import hashlib
import re
from collections.abc import Iterable, Mapping

MASK = b"***"
_SHORTEST_LINE = 8  # a brace from a JSON key file must not mask every brace


class Masker:
    """The result does not depend on where a stream is cut into chunks."""

    def __init__(self, secrets: Iterable[str]) -> None:
        texts = set()
        for secret in secrets:
            whole = secret.strip().encode(errors="surrogateescape")
            lines = (line.strip() for line in whole.splitlines())
            texts |= {whole, *(line for line in lines if len(line) >= _SHORTEST_LINE)}
        self._texts = sorted(texts - {b""}, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._texts)))

    def text(self, text: str) -> str:
        masked, _ = self.split(text.encode(errors="replace"), final=True)
        return masked.decode(errors="replace")

    def split(self, data: bytes, *, final: bool = False) -> tuple[bytes, bytes]:
        """Gives what can be written, and an end that must be put before the next chunk."""
        if not self._texts:
            return data, b""
        unsure = len(data) if final else self._unsure_from(data, 0)
        parts, done = [], 0
        for found in self._pattern.finditer(data):
            if found.start() >= unsure:
                break
            parts += [data[done : found.start()], MASK]
            done = found.end()
            if done > unsure:
                unsure = self._unsure_from(data, done)
        return b"".join([*parts, data[done:unsure]]), data[unsure:]

    def _unsure_from(self, data: bytes, start: int) -> int:
        """The first place from which the rest of `data` could grow into a secret."""
        for at in range(max(start, len(data) - len(self._texts[0]) + 1), len(data)):
            rest = data[at:]
            if any(len(text) > len(rest) and text.startswith(rest) for text in self._texts):
                return at
        return len(data)


def fingerprint(secrets: Mapping[str, str], salt: str) -> str:
    """Names, then a slow hash of the values; empty for none."""
    if not secrets:
        return ""
    values = "\0".join(secrets[name] for name in sorted(secrets)).encode(errors="surrogateescape")
    digest = hashlib.scrypt(values, salt=salt.encode(), n=1 << 12, r=8, p=1, dklen=8)
    return " ".join([*sorted(secrets), digest.hex()])


def fingerprint_matches(stored: str, secrets: Mapping[str, str], salt: str) -> bool:
    return stored == fingerprint(
        {name: secrets.get(name, "") for name in stored.split()[:-1]}, salt
    )
