"""Finds the run and the jobs that a command line names."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from farm.errors import UsageError
from farm.store.home import Store
from farm.store.jobs import JobRecord
from farm.text import did_you_mean


def run_and_job(store: Store, words: Sequence[str]) -> tuple[int, str]:
    """From `[RUN] [JOB]`. The run defaults to the latest, and the job to ""."""
    numbered = bool(words) and words[0].isdecimal() and len(words[0]) < 20
    rest = words[1:] if numbered else words
    if len(rest) > 1:
        raise UsageError(f"too many arguments: {' '.join(words)}", fix="give a run, then a job")
    return store.runs.get(int(words[0]) if numbered else None).id, rest[0] if rest else ""


def jobs_named(store: Store, run: int, name: str) -> list[JobRecord]:
    """The job with that id, or else those that it matches as a glob or a beginning."""
    jobs = store.jobs.of_run(run)
    found = [job for job in jobs if job.id == name] or [
        job for job in jobs if job.id.startswith(name) or fnmatchcase(job.id, name)
    ]
    if name and not found:
        raise UsageError(
            f"run {run} has no job {name!r}{did_you_mean(name, (job.id for job in jobs))}",
            fix=f"`farm runs {run}` lists its jobs",
        )
    return found
