"""Each node as its last probe found it. Nothing here reaches a node."""

import time
from functools import lru_cache

from msgspec import Struct

from farm.jobs.machine import Machine
from farm.store.home import Store
from farm.store.nodes import NodeEvent, NodeRecord

USE_HOURS = 48
_HOUR = 3600
_EVENTS = 5


class NodeJob(Struct, frozen=True):
    run: int
    job: str
    slots: int
    started: float


class NodeStatus(Struct, frozen=True, kw_only=True):
    name: str
    state: str  # "ready", "drained", "down", "set aside" or "unknown"
    reason: str
    roles: tuple[str, ...]
    labels: tuple[str, ...]
    slots: int
    probed: float | None
    machine: Machine | None
    jobs: tuple[NodeJob, ...]
    use: tuple[float, ...]  # mean slots in use in each of the last hours, ending with this one
    events: tuple[NodeEvent, ...]


class Fleet(Struct, frozen=True):
    nodes: tuple[NodeStatus, ...]


def fleet(store: Store) -> Fleet:
    """Those that need care come first."""
    records = sorted(store.nodes.all(), key=lambda record: record.state == "ready")
    return Fleet(tuple(node_status(store, record) for record in records))


def reason(record: NodeRecord) -> str:
    if record.drained:
        return "; ".join(filter(None, (record.drain_reason, record.trouble)))
    return record.trouble.partition(": ")[2]


def node_status(store: Store, record: NodeRecord) -> NodeStatus:
    hour = int(time.time() // _HOUR * _HOUR)
    use = (*_past_use(store, record.name, hour), store.attempts.use(record.name, hour, _HOUR)[0])
    return NodeStatus(
        name=record.name,
        state=record.state,
        reason=reason(record),
        roles=record.entry.roles,
        labels=record.entry.labels,
        slots=record.slots,
        probed=record.probed,
        machine=record.machine,
        jobs=tuple(
            NodeJob(attempt.run, attempt.job, attempt.slots, attempt.started)
            for attempt in store.attempts.running(record.name)
        ),
        use=tuple(round(slots, 4) for slots in use),
        events=tuple(store.nodes.events(record.name, _EVENTS)),
    )


@lru_cache(maxsize=4096)
def _past_use(store: Store, node: str, hour: int) -> list[float]:
    """Hours that are over do not change, so a busy farm's are added up once an hour."""
    past = USE_HOURS - 1
    return store.attempts.use(node, hour - past * _HOUR, _HOUR)[:past]
