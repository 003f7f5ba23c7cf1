"""The real cron daemon and `crontab`, in mount namespaces where they see only our own spool."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.project import Ran
from tests.rigs.sandbox import SYSTEM_PATH, processes_in

_HIDE_THE_MACHINES = """
mount --bind "$1" /var/spool/cron/crontabs
mount --bind "$2" /etc/crontab
mount -t tmpfs none /etc/cron.d
mount -t tmpfs none /run
mkdir -m 1777 /run/lock
shift 2
exec "$@"
"""


class Cron:
    def __init__(self, folder):
        self._spool, self._empty = folder / "spool", folder / "system-crontab"
        self._spool.mkdir(parents=True)
        self._empty.touch(0o644)

    def crontab(self, text=None):
        done = self._run(["crontab", "-l" if text is None else "-"], input=text)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def farm(self, project, *arguments):
        done = self._run([sys.executable, "-m", "farm", *arguments], cwd=project.folder, text=True)
        return Ran(done.returncode, done.stdout, done.stderr)

    @contextmanager
    def daemon(self, clock):
        """Its clock starts at `clock`. The jobs that it starts see the real one."""
        library = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"))
        faked = ["env", f"LD_PRELOAD={library}", f"FAKETIME=@{clock}", "cron", "-f"]
        own_processes = ["--pid", "--fork", "--mount-proc", "--kill-child"]
        process = subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", *self._inside(faked, own_processes)],
            env={"PATH": SYSTEM_PATH},
        )
        self._daemon = process.pid
        try:
            yield
        finally:
            process.kill()
            process.wait()

    def jobs(self):
        """The command lines of the jobs that the daemon is running."""
        running = processes_in("mnt", self._daemon).values()
        return [words for words in running if "farm nightly" in words]

    def _run(self, command, **options):
        path = {"PATH": SYSTEM_PATH}
        return subprocess.run(
            self._inside(command), capture_output=True, env=os.environ | path, **options
        )

    def _inside(self, command, more=()):
        unshare = ["unshare", "--mount", "--propagation=private", *more]
        return [*unshare, "sh", "-ec", _HIDE_THE_MACHINES, "sh", self._spool, self._empty, *command]
