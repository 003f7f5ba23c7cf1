"""How a job directory is started on a node.

`bash FOLDER/job.sh` does all the rest: it unpacks the inputs, runs the command within its limits,
appends to `log` and fills in `exit`. On SIGTERM it ends the command's whole tree. Run twice, it
does nothing the second time. It takes its GPU from $FARM_GPU or else, if the claim has GPUs, from
$CUDA_VISIBLE_DEVICES.
"""

from collections.abc import Collection, Mapping
from typing import Literal, Protocol

from msgspec import Struct

from farm.jobs.request import Request
from farm.nodes.host import Busy, Claim, Health
from farm.nodes.shell import Shell


class Presence(Struct, frozen=True):
    """What a launcher knows of a job. It counts only while the job has no exit status."""

    state: Literal["queued", "running", "lost"]
    reason: str = ""


class Launcher(Protocol):
    script: str  # bash functions of its own, loaded into each shell

    def probe(self, shell: Shell) -> Health:
        """The machine that jobs run on."""

    def launch(self, shell: Shell, folder: str, request: Request, claim: Claim) -> Busy | None:
        """Start `folder/job.sh`, and create `folder/launched` so that it is not started again."""

    def survey(self, shell: Shell, folders: Collection[str]) -> Mapping[str, Presence]:
        """Asked before each poll. A job left out is judged by the process named in its `pid`."""

    def stop(self, shell: Shell, folder: str) -> None:
        """Return once the job has ended. It may never have started, or have no folder."""
