"""The bare and container environments, and the choice among all three."""

from farm.jobs import environment as values
from farm.jobs.machine import Machine, Node
from farm.jobs.request import Needs
from farm.nodes.environment import Environment, Log, NodeAccess, Wrapping
from farm.nodes.host import Prepared


class OnTheNode:
    programs: tuple[str, ...] = ()

    def refusal(self, machine: Machine) -> str:
        return ""

    def prepare(self, node: NodeAccess, log: Log) -> Prepared:
        return Prepared(values.Bare(), node.machine())

    def wrap(self, node: NodeAccess, prepared: Prepared) -> Wrapping:
        return Wrapping()


class InContainer:
    programs: tuple[str, ...] = ("docker",)

    def __init__(self, container: values.Container) -> None:
        self._container = container

    def refusal(self, machine: Machine) -> str:
        return machine.lacks.get("docker", "")

    def prepare(self, node: NodeAccess, log: Log) -> Prepared:
        digest = node.image(self._container.image, log)
        return Prepared(self._container, node.machine_inside(digest), digest)

    def wrap(self, node: NodeAccess, prepared: Prepared) -> Wrapping:
        return Wrapping(image=prepared.image)


def environment_for(value: values.Environment) -> Environment:
    if isinstance(value, values.Container):
        return InContainer(value)
    if isinstance(value, values.Room):
        from farm.nodes.room import CleanRoom

        return CleanRoom(value)
    return OnTheNode()


def refusal(needs: Needs, node: Node) -> str:
    """Why a job's environment cannot be had there; empty if it can, or if that is not known."""
    if node.machine is None:
        return ""
    environment = environment_for(needs.environment)
    if lacking := [name for name in environment.programs if name not in node.machine.programs]:
        return f"lacks {', '.join(lacking)}"
    return environment.refusal(node.machine)
