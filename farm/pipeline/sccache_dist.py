"""Spreads a build's compiles over the idle nodes that allow it, through sccache-dist."""

import secrets

from msgspec.structs import replace

from farm.config.values import size_bytes
from farm.jobs.job import Context
from farm.jobs.machine import Node
from farm.jobs.request import Aid, Input, Request, Site
from farm.pipeline.compiling import Compiling
from farm.pipeline.sccache import program
from farm.pipeline.scripts import script

_SERVER_PORT = 10501
_SCHEDULER_PORTS = range(10600, 11000)  # one for each build, since builds share nodes
# The build's own node still preprocesses everything, so more jobs would only queue there.
_MOST_JOBS_A_CORE = 4


def with_aids(
    request: Request, context: Context, site: Site, compiling: Compiling, nodes: tuple[Node, ...]
) -> Request:
    """A scheduler beside the build, and a compile server on each other node."""
    own = next((node for node in nodes if node.name == site.node), None)
    lenders = [node for node in nodes if node is not own and _can_lend(node, compiling)]
    held_back = int(request.env["FARM_JOBS"]) < site.cores  # by memory, which sccache ignores
    if not (own and own.sccache_dist and lenders and compiling.archs) or held_back:
        return request
    if not (sent := program(context, "sccache-dist", site.machine)):
        context.log(f"farm: there is no sccache-dist for {site.machine.cpu}; compiling here alone")
        return request
    shared = {
        "FARM_DIST_SCHEDULER": f"{own.sccache_dist}:{secrets.choice(_SCHEDULER_PORTS)}",
        "FARM_DIST_TOKEN": secrets.token_hex(),
        "FARM_DIST_NAME": secrets.token_hex(8),
    }

    def aid(node: Node, role: str) -> Aid:
        asked = Request(
            command=("bash", "dist.sh", role, f"{node.sccache_dist}:{_SERVER_PORT}"),
            files={f"{name}.sh": script(name) for name in ("dist", "sccache")},
            inputs=(Input("dist", sent),),
            env=shared,
            timeout=request.timeout,
            lasting_cache=True,
        )
        return Aid(node.name, asked, whole_node=role == "server")

    # A server takes one job more than it has cores, to hide the transfers.
    lent = sum(node.machine.cores + 1 for node in lenders if node.machine)
    settings = {
        "FARM_JOBS": str(min(site.cores + lent, _MOST_JOBS_A_CORE * site.cores)),
        "FARM_DIST_HOSTS": ",".join(node.sccache_dist for node in (own, *lenders)),
        "FARM_DIST_HIDDEN": " ".join(request.secrets),
    }
    aids = (aid(own, "scheduler"), *(aid(node, "server") for node in lenders))
    return replace(request, env=request.env | shared | settings, aids=aids)


def _can_lend(node: Node, compiling: Compiling) -> bool:
    machine, toolchain = node.machine, compiling.toolchain
    if not (node.sccache_dist and machine and "build" in node.roles):
        return False
    per_compile = size_bytes(compiling.step.memory_per_compile) >> 20
    return (
        (machine.os, machine.cpu) == (toolchain.os, toolchain.host_cpu)
        and set(toolchain.labels) <= set(node.labels)
        and machine.memory_mib >= per_compile * (machine.cores + 1)
    )
