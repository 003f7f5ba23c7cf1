"""Locks that keep two nightlies or two uploads apart, and end with their process."""

import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from farm.store.home import Store


@contextmanager
def try_lock(store: Store, name: str) -> Iterator[bool]:
    """Gives False, without waiting, when another process holds it."""
    folder = store.home / "locks"
    folder.mkdir(exist_ok=True)
    with (folder / hashlib.sha256(name.encode()).hexdigest()[:16]).open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = True
        except BlockingIOError:
            held = False
        yield held
