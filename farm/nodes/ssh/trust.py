"""Accepting a node's host key, for `farm nodes trust`."""

from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct

from farm.config.inventory import NodeEntry
from farm.errors import UsageError
from farm.nodes.ssh.config import route
from farm.nodes.ssh.known_hosts import names
from farm.nodes.ssh.login import check_host_key, log_in, reaching, shake_hands


class OfferedKey(Struct, frozen=True, kw_only=True):
    host: str  # as known_hosts names it
    fingerprint: str
    known: bool  # it is trusted already
    replaces: bool  # another key is on record
    line: str
    file: Path


def offered_key(name: str, entry: NodeEntry) -> OfferedKey:
    """The first key on the way to the node that is not trusted, or else the node's own."""
    if not entry.ssh:
        raise UsageError(f"{name} is this machine, and has no host key")
    hops = route(entry)
    transport = None
    with ExitStack() as transports:
        for hop in hops:
            with reaching(name, hop):
                transport, key = shake_hands(hop, transport)
                transports.callback(transport.close)
                if key.standing == "revoked":
                    check_host_key(name, hop, key)
                if key.standing != "trusted" or hop is hops[-1]:
                    break
                log_in(name, hop, transport)
    return OfferedKey(
        host=hop.known_as,
        fingerprint=key.fingerprint,
        known=key.standing == "trusted",
        replaces=key.standing == "changed",
        line=f"{hop.known_as} {key.kind} {key.key}",
        file=hop.known_hosts[0],
    )


def trust(offered: OfferedKey) -> None:
    """Record the key, in place of the host's earlier ones."""
    file = offered.file.resolve()
    try:
        if file.exists() and not file.is_file():
            raise UsageError("cannot record the key here", where=str(file), fix="set `known_hosts`")
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)
        lines = file.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
        kept = [rest for line in lines if (rest := _without(line, offered.host)) is not None]
        new = file.with_name(f"{file.name}.farm-new")
        new.write_text("\n".join([*kept, offered.line, ""]), errors="surrogateescape")
        new.chmod(file.stat().st_mode & 0o777)
        new.replace(file)
    except OSError as error:
        raise UsageError(f"cannot record the key: {error.strerror}", where=str(file)) from error


def _without(line: str, host: str) -> str | None:
    """The line with its key no longer good for `host`; None if it was for that host alone."""
    words = line.split(maxsplit=1)
    if len(words) < 2 or words[0].startswith(("#", "@")) or not names(words[0], host):
        return line
    others = [pattern for pattern in words[0].split(",") if pattern.lower() != host]
    if words[0].startswith("|") or not others:
        return None
    if names(",".join(others), host):
        others.append(f"!{host}")
    return f"{','.join(others)} {words[1]}"
