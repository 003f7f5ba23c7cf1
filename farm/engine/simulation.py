"""The real scheduler on a clock of its own, to see what a build would take on another farm."""

import heapq
from collections.abc import Mapping, Sequence

from farm.engine.graph import Graph
from farm.engine.scheduler import Grant, Scheduler, Ticket
from farm.jobs.job import Job, NodeWork
from farm.jobs.machine import Node
from farm.jobs.outcome import Outcome
from farm.jobs.request import Needs


def simulate(jobs: Sequence[Job], seconds: Mapping[str, float], nodes: Sequence[Node]) -> float:
    """The seconds until all have ended, if each passes in its `seconds` wherever it runs."""
    graph, scheduler = Graph(jobs, {}), Scheduler(nodes)
    guesses = graph.estimates(seconds)
    priorities = graph.priorities(guesses)
    ends: list[tuple[float, str]] = []
    grants: dict[str, Grant] = {}
    now, changed = 0.0, list(jobs)
    while not graph.done:
        for job in (job for job in changed if not graph.waits_for(job)):
            needs = job.work.needs(None) if isinstance(job.work, NodeWork) else None
            if isinstance(needs, Needs):
                chain, own = priorities[job.id], guesses[job.id]
                scheduler.submit(Ticket(job=job.id, needs=needs, priority=chain, seconds=own))
            else:
                heapq.heappush(ends, (now + seconds[job.id], job.id))
        for grant in scheduler.assign():
            grants[grant.job] = grant
            heapq.heappush(ends, (now + seconds[grant.job], grant.job))
        if not ends:
            stuck = scheduler.waiting()[0]
            raise ValueError(f"{stuck}: {scheduler.reason(stuck)}")
        now, ended = heapq.heappop(ends)
        if ended in grants:
            scheduler.release(grants.pop(ended))
        changed = graph.finish(ended, Outcome("passed"))
    return now
