"""A three-hour six-arch build on larger farms: the real scheduler, with measured shard times."""

import itertools
from collections import defaultdict

from farm.engine.simulation import simulate
from farm.jobs.job import Job, NodeWork
from farm.jobs.machine import Machine, Node
from farm.jobs.request import Needs

HOURS, ARCHS, CORES = 3, 6, 4
FARMS = (1, 4, 16, 64)


class _Compile(NodeWork):
    request = judge = None  # a simulation starts nothing

    def needs(self, context):
        return Needs()


def repeated_build(report: dict) -> tuple[list[Job], dict[str, float]]:
    """The sources of a cold run, over and over, until they would fill one node for three hours."""
    measured = defaultdict(list)
    for shard in report["shards"]:
        measured[shard["source"]].append(shard["seconds"])
    joins = {job["title"]: job["seconds"] for job in report["jobs"]}
    jobs, seconds, total = [], {}, 0.0

    def add(name, time, after=()):
        jobs.append(
            Job(id=name, stage="kernels", title=name, targets=(), work=_Compile(), after=after)
        )
        seconds[name] = time

    for number, source in enumerate(itertools.cycle(measured)):
        if total >= HOURS * 3600 * CORES:
            break
        shards = {
            f"{number}/{arch}": measured[source][arch % len(measured[source])]
            for arch in range(ARCHS)
        }
        for name, time in shards.items():
            add(name, time)
        add(str(number), joins[f"join {source}"], tuple(shards))
        total += sum(shards.values()) + seconds[str(number)]
    return jobs, seconds


def print_simulation(report: dict) -> None:
    jobs, seconds = repeated_build(report)
    machine = Machine(os="linux", cpu="x86_64", cores=CORES)
    print(
        f"Simulated: {len(jobs) // (ARCHS + 1):,} sources for {ARCHS} archs, {CORES} cores a node."
    )
    print("Transfers and the controller count only as far as the measured times hold them.")
    for count in FARMS:
        nodes = [Node(name=f"node-{n}", slots=CORES, machine=machine) for n in range(count)]
        taken = simulate(jobs, seconds, nodes)
        print(f"{count:3} nodes  {taken / 60:6.1f} min  {len(jobs) / taken:5.1f} jobs a second")
