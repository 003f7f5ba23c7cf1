"""How each nightly is doing, for `farm nightly show` and the dashboard."""

import time
from datetime import datetime

from cronsim import CronSim
from msgspec import Struct

from farm.store.home import Store
from farm.store.lock import is_live
from farm.store.nightlies import Nightlies, NightlyRecord, Tick

GRACE = 15 * 60


class NightlyStatus(Struct, frozen=True, kw_only=True):
    project: str
    folder: str
    schedule: str  # empty: it is started by hand
    last: Tick | None
    due: float | None  # the first scheduled time that no tick has met
    overdue: bool


def nightly_status(store: Store, now: float | None = None) -> list[NightlyStatus]:
    nightlies = Nightlies(store.database)
    return [
        _status(store, record, nightlies.ticks(record.folder, 1), now or time.time())
        for record in nightlies.all()
    ]


def _status(store: Store, record: NightlyRecord, ticks: list[Tick], now: float) -> NightlyStatus:
    last = ticks[0] if ticks else None
    seen = max(record.since, (last.finished or last.started) if last else 0)
    if last and last.result == "running" and last.run and is_live(store, last.run):
        seen = now  # a long build rightly swallows the ticks that fall inside it
    upcoming = CronSim(record.schedule, datetime.fromtimestamp(seen)) if record.schedule else ()
    due = next((moment.timestamp() for moment in upcoming), None)
    return NightlyStatus(
        project=record.project,
        folder=record.folder,
        schedule=record.schedule,
        last=last,
        due=due,
        overdue=due is not None and now > due + GRACE,
    )
