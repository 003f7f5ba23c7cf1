import time

from farm.ops.nightly.status import nightly_status
from farm.store.home import Store
from farm.store.lock import run_lock
from farm.store.nightlies import Nightlies

HOUR = 3600


def test_a_nightly_is_overdue_once_a_scheduled_tick_is_missed():
    store = Store()
    nightlies = Nightlies(store.database)
    nightlies.register("/p", "hello")
    later = time.time() + 25 * HOUR
    assert not nightly_status(store, later)[0].overdue  # nothing is known to start it

    nightlies.register("/p", "hello", "0 3 * * *")
    assert not nightly_status(store)[0].overdue
    assert nightly_status(store, later)[0].overdue

    run = store.runs.create(project="hello", version="1", commit="", trigger="nightly", folder="/p")
    nightlies.attach(nightlies.begin("/p"), run, "")
    with run_lock(store, run):
        assert not nightly_status(store, later)[0].overdue
    assert nightly_status(store, later)[0].overdue
