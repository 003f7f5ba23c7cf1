"""A node's images and containers."""

import hashlib
import re
import threading
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import docker
import msgspec
from msgspec.structs import replace

from farm.errors import FarmError, Fault, ProjectError
from farm.jobs.environment import Image
from farm.jobs.machine import Machine
from farm.nodes.containers import builds
from farm.nodes.containers.client import docker_client
from farm.nodes.environment import Log
from farm.nodes.probe import probe_script, read_probe
from farm.nodes.shell import Shell
from farm.store.blobs import BlobStore

_LABEL = "farm.attempt"


class Images:
    """An image is settled once, so that all of a run's jobs on a node get the same one."""

    def __init__(self, shell: Shell, blobs: BlobStore) -> None:
        self._shell = shell
        self._blobs = blobs
        self._digests: dict[str, str] = {}
        self._machines: dict[str, Machine] = {}
        self._turns: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._channels = threading.Semaphore(2)

    def prepare(self, image: Image, log: Log) -> str:
        key = _hash(image)
        with self._turns[key]:
            if not (digest := self._digests.get(key)):
                with self._channels, docker_client(self._shell) as client:
                    digest = self._digests[key] = self._settle(client, image, log)
            return digest

    def machine_inside(self, digest: str, host: Machine) -> Machine:
        with self._turns[digest]:
            if digest not in self._machines:
                self._machines[digest] = self._probe(digest)
        return replace(
            self._machines[digest],
            cores=host.cores,
            memory_mib=host.memory_mib,
            disk_free_mib=host.disk_free_mib,
            root=host.root,
            gpus=host.gpus,
            driver=host.driver,
        )

    def forget(self) -> None:
        """The engine may have lost its images."""
        self._digests.clear()

    def sweep(self, suffix: str, keep: Collection[str]) -> None:
        with self._channels, docker_client(self._shell) as client:
            for container in client.containers(all=True, filters={"label": _LABEL}):
                label = container["Labels"][_LABEL]
                if label.endswith(suffix) and label.removesuffix(suffix) not in keep:
                    with suppress(docker.errors.APIError):  # it is already on its way out
                        client.remove_container(container["Id"], force=True, v=True)

    def _settle(self, client: docker.APIClient, image: Image, log: Log) -> str:
        if image.dockerfile:
            name = f"farm-build:{_hash(replace(image, setup=''))}"
            builds.build(client, image, self._blobs, name, log)
        else:
            name = image.reference
            _fetch(client, name, log)
        details = _inspect(client, name)
        if image.setup:
            name = f"farm-setup:{_hash((details['Id'], image.setup))}"
            if not client.images(name, quiet=True):
                builds.add_setup(client, details["Id"], image.setup, name, log)
            details = _inspect(client, name)
        # A registry's digest can be pulled again, and is the same on every node.
        pulled = not image.dockerfile and not image.setup and details.get("RepoDigests")
        return str(min(pulled) if pulled else details["Id"])

    def _probe(self, digest: str) -> Machine:
        script = probe_script()
        answer = self._shell.call(
            "farm_probe_image", digest, _hash((digest, script)), script, lane="bulk"
        )
        status, _, said = answer.decode(errors="replace").partition("\n")
        if status == "0":
            return read_probe(said).machine
        said = " ".join(said.split())[-300:]
        if status in ("126", "127") or "exec format error" in said or "not found in $PATH" in said:
            raise ProjectError(
                f"cannot run bash in the image {digest}: {said}",
                fix="use an image that has bash, and is for this node's CPU",
            )
        self.forget()
        raise Fault(f"Docker cannot start {digest}: {said}", where=self._shell.name)


def _fetch(client: docker.APIClient, reference: str, log: Log) -> None:
    try:
        details = _inspect(client, reference)
    except docker.errors.APIError:
        builds.pull(client, reference, log)
        return
    # A tag may have moved. An image made on the node must not be looked for in a registry.
    # The containerd store (which has descriptors) gives those a digest too, so the name must tell.
    names_registry = re.match(r"[^/]*[.:][^/]*/", reference)
    pulled = details.get("RepoDigests") and (names_registry or "Descriptor" not in details)
    if pulled and "sha256:" not in reference:
        try:
            builds.pull(client, reference, log)
        except FarmError as error:
            log(f"using the node's copy; {error.message}")


def _inspect(client: docker.APIClient, name: str) -> Any:
    return client.inspect_image(name)  # type: ignore[no-untyped-call]


def _hash(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:24]
