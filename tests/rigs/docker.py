"""A real Docker engine with no network."""

import shutil
import socket
from contextlib import suppress
from pathlib import Path

from tests.rigs.sandbox import Sandbox, live_folder, run, wait_until
from tests.rigs.ssh import GROUP


class DockerEngine:
    """Usable by the users of the SSH nodes. `images` is a folder filled by `save_images`.

    It sees only the mounts that exist when it starts, so start it after a node with a small disk.
    """

    def __init__(self, images=None):
        self.folder = live_folder("docker")
        self.url = f"unix://{self.folder}/docker.sock"
        self._sandbox = None
        try:
            if images:
                _copy_images(images, self.folder / "data")
            self.start()
        except BaseException:
            self.close()
            raise

    def docker(self, *arguments, **options):
        """Runs the client, and gives its output."""
        return run("docker", "--host", self.url, *arguments, **options)

    def containers(self):
        return self.docker("ps", "--all", "--format", "{{.Names}}").split()

    def save_images(self, folder):
        self.kill()
        _copy_images(self.folder / "data", folder)

    def start(self):
        env = {"SOCKET_GROUP": str(GROUP), "CGROUP": f"farm-{self.folder.name}"}
        network = ["unshare", "--net"]
        self._sandbox = Sandbox(["boot_docker.sh"], self.folder, network=network, env=env)
        try:
            wait_until(self._answers, "the Docker engine to start")
        except TimeoutError as error:
            error.add_note(self._sandbox.log.read_text())
            raise

    def _answers(self):
        with socket.socket(socket.AF_UNIX) as connection, suppress(OSError):
            connection.settimeout(5)
            connection.connect(self.url.removeprefix("unix://"))
            connection.sendall(b"GET /_ping HTTP/1.0\r\n\r\n")
            return b" 200 " in connection.recv(100)
        return False

    def kill(self):
        """The engine and all its containers end at once."""
        if self._sandbox:
            self._sandbox.kill()
            self._sandbox = None

    def restart(self):
        self.kill()
        self.start()

    def close(self):
        self.kill()
        for pattern in ("*/{}/*/", "*/{}/", "{}/*/", "{}/"):  # cgroups v1, then v2
            for group in Path("/sys/fs/cgroup").glob(pattern.format(f"farm-{self.folder.name}")):
                with suppress(OSError):
                    group.rmdir()
        shutil.rmtree(self.folder)


def _copy_images(source, destination):
    """Layers never change, so linking them is safe, and far quicker than `docker load`."""
    destination.mkdir(exist_ok=True)
    run("cp", "--archive", source / "image", destination)
    for driver in (source / "image").iterdir():
        run("cp", "--archive", "--link", source / driver.name, destination)
