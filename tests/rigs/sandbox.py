"""Servers in namespaces of their own, which end with the process that started them."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.rigs.cache import CACHE

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def run(*command, **options) -> str:
    ran = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if ran.returncode:
        raise RuntimeError(f"{command} exited with {ran.returncode}:\n{ran.stdout}{ran.stderr}")
    return ran.stdout


def wait_until(condition, what, seconds=120):
    """Gives the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.05)
    return value


def live_folder(kind) -> Path:
    """Readable by plain users, short enough for a socket, and on the same disk as the cache."""
    (CACHE / "live").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{kind}-", dir=CACHE / "live"))
    folder.chmod(0o755)
    return folder


def processes_in(kind, pid) -> dict[int, str]:
    """The command line of each live process in one of `pid`'s namespaces: "net" or "pid"."""
    namespace = os.readlink(f"/proc/{pid}/ns/{kind}")
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.readlink(process / "ns" / kind) == namespace:
                words = (process / "cmdline").read_text(errors="replace")
                found[int(process.name)] = words.replace("\0", " ").strip()
    return {pid: words for pid, words in found.items() if words}


def kill_processes(pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


class Sandbox:
    """A script as process 1 of new PID, mount and UTS namespaces, inside a network namespace.

    After the script, process 1 waits on a pipe from us. When that closes, even because we were
    killed, it exits and the kernel ends everything in the sandbox.
    """

    def __init__(self, scripts, folder, *, network, env=None):
        self.log = folder / "boot.log"
        # All are read first, since one may mount something over the checkout.
        boot = 'eval "$(cat "$@")" >&2; echo booted; read -r _'
        unshare = ["unshare", "--pid", "--fork", "--mount-proc", "--uts", "--ipc"]
        paths = [Path(__file__).with_name(script) for script in scripts]
        with self.log.open("a") as log:
            self._process = subprocess.Popen(
                [*network, *unshare, "bash", "--norc", "-euc", boot, "init", *paths],
                cwd=folder,
                env={"PATH": SYSTEM_PATH, **(env or {})},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        if not self._process.stdout.readline():
            self._process.communicate()
            raise RuntimeError(f"{scripts} did not start:\n{self.log.read_text()}")
        self.pid = int(run("pgrep", "--parent", self._process.pid))

    def enter(self):
        """The start of a command line that runs inside, as root."""
        return [shutil.which("nsenter"), "--target", str(self.pid), "-m", "-u", "-i", "-n", "-p"]

    def kill(self):
        kill_processes([self.pid])
        self._process.communicate()
