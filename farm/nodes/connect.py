"""From an inventory entry to a `Host`."""

import os

from msgspec.structs import replace

from farm.config.inventory import NodeEntry
from farm.nodes.agentless import AgentlessHost
from farm.nodes.connection import Connection
from farm.nodes.detached import DetachedLauncher
from farm.nodes.host import Host
from farm.nodes.launcher import Launcher
from farm.nodes.local import LocalConnection
from farm.store.blobs import BlobStore


def open_host(name: str, entry: NodeEntry, blobs: BlobStore, owner: str) -> Host:
    """`owner` is the store's id. Nothing connects until the first call."""
    if not entry.ssh and not entry.workdir:
        entry = replace(entry, workdir=os.path.abspath(blobs.folder.parent / "node"))
    return AgentlessHost(name, entry, _connection(name, entry), _launcher(entry), blobs, owner)


def _connection(name: str, entry: NodeEntry) -> Connection:
    if not entry.ssh:
        return LocalConnection()
    from farm.nodes.ssh.connection import SshConnection

    return SshConnection(name, entry)


def _launcher(entry: NodeEntry) -> Launcher:
    if entry.slurm is None:
        return DetachedLauncher(entry.locks)
    from farm.nodes.slurm.launcher import SlurmLauncher

    return SlurmLauncher(entry.slurm)
