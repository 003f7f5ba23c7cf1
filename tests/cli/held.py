"""A recipe whose one long check can be held, released and watched."""

import fcntl
import os

from farm.store.home import Store
from tests.rigs.sandbox import wait_until

TARGET = f"linux-{os.uname().machine}"
LONG, QUICK = f"check/{TARGET}/long", f"check/{TARGET}/quick"


class HeldBuild:
    def __init__(self, project, folder, secrets="[]"):
        self.project = project
        self.gate, self.starts, self._alive = folder / "gate", folder / "starts", folder / "alive"
        project.write(
            "farm.toml",
            f"""
            [project]
            name = "held"
            version = "1"
            [[check]]
            name = "quick"
            run = "echo quick | tee -a {self.starts}"
            [[check]]
            name = "long"
            secrets = {secrets}
            run = '''
            echo long >> {self.starts}
            exec 3> {self._alive}; flock 3
            printf "before ${{TOKEN:+${{TOKEN:0:4}}}}"
            until [ -e {self.gate} ]; do sleep 0.05; done
            echo "${{TOKEN:+${{TOKEN:4}}}} after"
            exit $(cat {self.gate})
            '''
            [target.{TARGET}]
            """,
        )
        project.write("inventory/here.toml", f'[node.here]\nslots = 2\nworkdir = "{folder}/node"')

    def start(self, env=None):
        """Returns once `quick` has passed and `long` is being held."""
        process = self.project.start("build", "--json", env=env)
        store = Store()

        def held():
            assert process.poll() is None, process.communicate()
            log = store.log_path(1, LONG)
            return log.exists() and "before" in log.read_text() and QUICK in store.jobs.outcomes(1)

        wait_until(held, "the long check to start")
        return process

    def cut_off(self, env=None):
        with self.start(env) as process:
            process.kill()

    def release(self, exit_code=0):
        self.gate.with_suffix(".new").write_text(str(exit_code))
        self.gate.with_suffix(".new").rename(self.gate)

    @property
    def started(self):
        return sorted(self.starts.read_text().split())

    @property
    def is_running(self):
        with self._alive.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False
