"""Inside what a job's command runs: the part that a node plays in it."""

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from farm.jobs.environment import Image
from farm.jobs.machine import Machine
from farm.nodes.host import Prepared
from farm.nodes.shell import Shell

Log = Callable[[str], None]


class Wrapping(Struct, frozen=True, kw_only=True):
    """What an environment adds to a job."""

    files: dict[str, str] = {}  # written under $FARM_WORK
    env: dict[str, str] = {}
    inherit: tuple[str, ...] = ()  # variables of the node's own that the command may see
    image: str = ""  # the command runs in a container of this image
    # The command starts containers itself. It gets the node's Docker settings, and those that it
    # labels "farm.attempt=$FARM_ATTEMPT" are removed when it ends or is stopped.
    docker: bool = False


class NodeAccess(Protocol):
    """What an environment may ask of its node."""

    @property
    def shell(self) -> Shell: ...

    def machine(self) -> Machine:
        """From the latest probe."""

    def image(self, image: Image, log: Log) -> str:
        """Pull or build it. Gives its digest, which `docker run` takes."""

    def machine_inside(self, digest: str) -> Machine:
        """Probe an image, which must have bash."""


class Environment(Protocol):
    """Made from one of the values in `farm.jobs.environment`; keeps no state."""

    programs: tuple[str, ...]  # that the node must have

    def refusal(self, machine: Machine) -> str:
        """Why else this machine will not do, with the remedy; or ""."""

    def prepare(self, node: NodeAccess, log: Log) -> Prepared: ...

    def wrap(self, node: NodeAccess, prepared: Prepared) -> Wrapping: ...
