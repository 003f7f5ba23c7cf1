"""A real sshd on a machine of its own, and the faults that such a machine suffers."""

import json
import os
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.rigs.network import Network
from tests.rigs.sandbox import (
    SYSTEM_PATH,
    Sandbox,
    kill_processes,
    live_folder,
    processes_in,
    run,
    wait_until,
)

USERS = {"ci": 4201, "other": 4202}  # they exist only inside the nodes
GROUP = 4200


def toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml_value(v)}" for key, v in value.items()) + "}"
    return json.dumps(value)


class SshNode:
    """Has its own address, host key, processes, /tmp, /var/tmp and /run, and no CUDA or Docker.

    Everything under `folder` has the same path inside the node as outside. Programs put in `bin`
    are first on its PATH. `disk`, such as "64M", is the size of the disk under the workdirs.
    """

    boot_scripts = ("boot_sshd.sh",)

    def __init__(self, name="node", *, toolkit=None, docker=None, disk="", sshd_config=""):
        self.name = name
        self.docker = docker
        self.network = Network()
        self.address = self.network.address
        self.folder = live_folder("node")
        self.bin = self.folder / "bin"
        self.disk = self.folder / "disk"
        self.identity = self.folder / "identity"
        self.known_hosts = self.folder / "known_hosts"
        self._sandbox = None
        try:
            self._install(toolkit, disk, sshd_config)
            self.start()
        except BaseException:
            self.close()
            raise

    def _install(self, toolkit, disk, sshd_config):
        self.bin.mkdir()
        self.disk.mkdir()
        if disk:
            run("mount", "-t", "tmpfs", "-o", f"size={disk},mode=755", "none", self.disk)
        for shared in ("tmp", "var-tmp"):
            (self.folder / shared).mkdir()
            (self.folder / shared).chmod(0o1777)
        env = {"PATH": f"{self.bin}:{SYSTEM_PATH}"}
        if toolkit:
            env = {
                "PATH": f"{self.bin}:{toolkit.home}/bin:{SYSTEM_PATH}",
                "CUDA_HOME": toolkit.home,
            }
        variables = " ".join(f"{name}={value}" for name, value in env.items())
        self._add_users(profile=f"export {variables}\n")
        self._write("hosts", f"127.0.0.1 localhost {self.name}\n")
        self._new_key(self.identity)
        self._write("known_hosts", f"{self.address} {self.change_host_key()}")
        self._write(
            "sshd_config",
            f"""{sshd_config}
            ListenAddress {self.address}:22
            HostKey {self.folder}/host_key
            AuthorizedKeysFile {self.identity}.pub
            PidFile /run/sshd.pid
            PasswordAuthentication no
            StrictModes no
            MaxStartups 100
            SetEnv {variables}
            Subsystem sftp internal-sftp
            """,
        )

    def _add_users(self, profile):
        system = Path("/etc/passwd").read_text().splitlines(keepends=True)
        accounts = [line for line in system if line.split(":")[0] not in USERS]
        for user, uid in USERS.items():
            accounts.append(f"{user}:*:{uid}:{GROUP}::{self.home(user)}:/bin/bash\n")
            for folder in (self.home(user), self.disk / user):
                folder.mkdir(parents=True)
                os.chown(folder, uid, GROUP)
            (self.home(user) / ".profile").write_text(profile)
        self._write("passwd", "".join(accounts))
        self._write("group", Path("/etc/group").read_text() + f"builders:x:{GROUP}:\n")

    def _write(self, name, text):
        (self.folder / name).write_text(text)

    @staticmethod
    def _new_key(file):
        file.unlink(missing_ok=True)
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", file)
        return Path(f"{file}.pub").read_text()

    def home(self, user="ci"):
        return self.folder / "home" / user

    def workdir(self, user="ci"):
        return self.disk / user / "farm"

    def entry(self, user="ci", **keys):
        """The keys of its inventory table."""
        return {
            "ssh": f"{user}@{self.address}",
            "identity": str(self.identity),
            "known_hosts": str(self.known_hosts),
            "workdir": str(self.workdir(user)),
            **({"docker": self.docker.url} if self.docker else {}),
            **keys,
        }

    def inventory(self, user="ci", **keys):
        """Its inventory table, as TOML."""
        lines = [f"{key} = {toml_value(value)}" for key, value in self.entry(user, **keys).items()]
        return "\n".join([f"[node.{self.name}]", *lines, ""])

    def ssh(self, command, user="ci"):
        """Runs a shell command through OpenSSH's client, and gives its output."""
        trust = ["-o", f"UserKnownHostsFile={self.known_hosts}", "-o", "BatchMode=yes"]
        client = ["ssh", "-F", "none", "-i", self.identity, *trust, "-o", "ConnectTimeout=30"]
        return run(*client, f"{user}@{self.address}", command, stdin=subprocess.DEVNULL)

    def as_root(self, *command):
        """Runs a program inside the node without using its network, and gives its output."""
        return run(*self._sandbox.enter(), *command, env={"PATH": SYSTEM_PATH})

    def processes(self):
        """The command lines of the plain users' processes, by our pid, SSH sessions aside."""
        found = {}
        for pid, words in processes_in("net", self.network.pid).items():
            with suppress(OSError):
                owner = os.stat(f"/proc/{pid}").st_uid
                if owner in USERS.values() and not words.startswith("sshd"):
                    found[pid] = words
        return found

    def start(self):
        env = {"NODE_NAME": self.name}
        network = self.network.enter()
        self._sandbox = Sandbox(self.boot_scripts, self.folder, network=network, env=env)
        sockets = Path(f"/proc/{self.network.pid}/net/tcp")
        wait_until(lambda: ":0016 00000000:0000 0A" in sockets.read_text(), "sshd to listen")

    def kill(self):
        """Every process ends at once. Its disks stay, and connections are refused."""
        if self._sandbox:
            self._sandbox.kill()
            self._sandbox = None

    def restart(self):
        self.kill()
        self.start()

    def cut_connections(self):
        """Ends each open SSH connection. New ones are accepted."""
        running = processes_in("net", self.network.pid).items()
        kill_processes(
            pid for pid, words in running if words.startswith("sshd") and "listener" not in words
        )

    def drop_packets(self):
        self.network.drop_packets()

    def pass_packets(self):
        self.network.pass_packets()

    def change_host_key(self):
        """Gives the new public key, which `known_hosts` lacks. It is used after a restart."""
        return self._new_key(self.folder / "host_key")

    def fill_disk(self, leave=0):
        """Leaves that many bytes free. Only for a node that was given a small `disk`."""
        assert self.disk.is_mount(), "this would fill the real disk"
        size = shutil.disk_usage(self.disk).free - leave
        filler = shlex.quote(str(self.disk / "filler"))
        subprocess.run(f"head -c {size} /dev/zero >> {filler}", shell=True, capture_output=True)

    def free_disk(self):
        (self.disk / "filler").unlink(missing_ok=True)

    def close(self):
        self.kill()
        self.network.close()
        if self.disk.is_mount():
            run("umount", "--lazy", self.disk)
        shutil.rmtree(self.folder)
