"""The faults that the harness injects."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

# While the marker exists, changes bytes in the streams by which files reach and leave the node.
LYING_TAR = """#!/bin/sh
if [ -e {marker} ]; then
    case $* in
    '-xmof -') tr Q R | {tar} "$@"; exit ;;
    '-cf - -T -') {tar} "$@" | tr Q R; exit ;;
    esac
fi
exec {tar} "$@"
"""


@dataclass
class Site:
    home: Path
    nodes: list
    engine: object
    controller: subprocess.Popen | None = None


class Kind:
    """Made before the run starts. `nodes` are those that it strikes."""

    needs_docker = False

    def __init__(self, site, nodes):
        self.site, self.nodes = site, nodes

    def lift(self):
        """Some faults are over at once."""


class ControllerKilled(Kind):
    def strike(self):
        self.site.controller.kill()


class ConnectionCut(Kind):
    def strike(self):
        for node in self.nodes:
            node.cut_connections()


class PacketsDropped(Kind):
    def strike(self):
        for node in self.nodes:
            node.drop_packets()

    def lift(self):
        for node in self.nodes:
            node.pass_packets()


class NodeKilled(Kind):
    def strike(self):
        for node in self.nodes:
            node.kill()

    def lift(self):
        for node in self.nodes:
            node.start()


class DockerRestarted(Kind):
    needs_docker = True

    def strike(self):
        self.site.engine.kill()

    def lift(self):
        self.site.engine.start()


class NodeDiskFull(Kind):
    def strike(self):
        for node in self.nodes:
            node.fill_disk()

    def lift(self):
        for node in self.nodes:
            node.free_disk()


class ControllerDiskFull(Kind):
    def strike(self):
        assert self.site.home.is_mount(), "this would fill the real disk"
        with (self.site.home / "filler").open("wb") as filler:
            subprocess.run(["cat", "/dev/zero"], stdout=filler, stderr=subprocess.DEVNULL)

    def lift(self):
        (self.site.home / "filler").unlink()


class TransferCorrupted(Kind):
    def __init__(self, site, nodes):
        super().__init__(site, nodes)
        for node in nodes:
            script = LYING_TAR.format(marker=node.folder / "corrupt", tar=shutil.which("tar"))
            (node.bin / "tar").write_text(script)
            (node.bin / "tar").chmod(0o755)

    def strike(self):
        for node in self.nodes:
            (node.folder / "corrupt").touch()

    def lift(self):
        for node in self.nodes:
            (node.folder / "corrupt").unlink()


KINDS = (
    ControllerKilled,
    ConnectionCut,
    PacketsDropped,
    NodeKilled,
    DockerRestarted,
    NodeDiskFull,
    ControllerDiskFull,
    TransferCorrupted,
    ControllerKilled,  # twice, since there are so many moments to die at
)
