"""The inventory's tables."""

from typing import Annotated

from msgspec import Meta

from farm.config.values import Table
from farm.jobs.machine import Role


class Slurm(Table, frozen=True, kw_only=True):
    partition: str = ""


class NodeEntry(Table, frozen=True, kw_only=True):
    ssh: str = ""  # empty: this machine
    identity: str = ""
    known_hosts: str = ""
    roles: tuple[Role, ...] = ("build", "smoke")
    labels: tuple[str, ...] = ()
    slots: Annotated[int, Meta(ge=1, le=4096)] | None = None  # default: one a core
    workdir: str = ""
    docker: str = ""
    slurm: Slurm | None = None


Inventory = dict[str, NodeEntry]
