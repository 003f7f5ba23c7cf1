"""Why a job's environment cannot be had on a node."""

from farm.jobs.machine import Node
from farm.jobs.request import Needs
from farm.nodes.environments import environment_for


def refusal(needs: Needs, node: Node) -> str:
    """Empty if it can, or if the node has never been probed."""
    if node.machine is None:
        return ""
    environment = environment_for(needs.environment)
    if lacking := [name for name in environment.programs if name not in node.machine.programs]:
        return f"lacks {', '.join(lacking)}"
    return environment.refusal(node.machine)
