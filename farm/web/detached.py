"""Start farm in a process of its own, so that its run outlives the server."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence

from farm.errors import Fault, UsageError
from farm.store.home import Store
from farm.text import printable

_PATIENCE, _GLANCE = 120, 0.1  # seconds; fetching the source and probing nodes can be slow
_SAID_BYTES = 2000


def detach(
    store: Store, arguments: Sequence[str], begun: Callable[[str], bool], given: bytes = b""
) -> str:
    """Runs `python -m ARGUMENTS`, and gives its output as soon as `begun` accepts that.

    If it ends before then, its complaint is raised. If it is just slow, it is left to go on.
    """
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", *arguments],
            cwd=store.home,
            env=os.environ | {"FARM_HOME": str(store.home)},
            stdin=subprocess.PIPE,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
        reaper = threading.Thread(target=process.communicate, args=(given,), daemon=True)
        reaper.start()
        for _ in range(round(_PATIENCE / _GLANCE)):
            reaper.join(_GLANCE)
            ended = not reaper.is_alive()
            if begun(said := _end_of(out.fileno())):
                return said
            if ended:
                complaint = _end_of(err.fileno()).rpartition("error: ")[2]
                kind = UsageError if process.returncode == UsageError.exit_code else Fault
                raise kind(complaint or f"farm ended with exit code {process.returncode}")
        return ""


def _end_of(descriptor: int) -> str:
    start = max(os.fstat(descriptor).st_size - _SAID_BYTES, 0)
    return printable(os.pread(descriptor, _SAID_BYTES, start).decode(errors="replace")).strip()
