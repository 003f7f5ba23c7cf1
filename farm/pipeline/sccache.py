"""sccache for builds that we do not own: getting it to the node, and reading what it saw."""

import re
import sys
import sysconfig
import tempfile
import threading
import zipfile
from importlib import metadata
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from farm.config.steps import Step
from farm.errors import FarmError
from farm.jobs.job import Context
from farm.jobs.machine import Machine
from farm.jobs.outcome import Outcome
from farm.jobs.request import Input, Request, Result
from farm.jobs.tree import Tree
from farm.pipeline.compiling import output_lines
from farm.pipeline.facts import ToolchainFacts
from farm.pipeline.keys import digest
from farm.pipeline.pypi import download_wheels
from farm.pipeline.scripts import script

VERSION = "0.16.0"
_SCRIPTS = ("sccache", "launch", "objects", "nvcc")
_CPUS = ("x86_64", "aarch64")
_INNER_STEPS = ("CUBIN", "PTX", "CUDA (Device code)")  # of one call of nvcc
_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".rs", ".pyx")
_BUILD_TOOLS = re.compile(
    r"\b(cmake|make|ninja|meson|cargo|pip|nvcc|g?cc|clang|CC|CXX|setup\.py)\b|[cg]\+\+"
)

_one_fetch_at_a_time = threading.Lock()


class _Counts(Struct, frozen=True):
    counts: dict[str, int] = {}

    @property
    def sources(self) -> int:
        return sum(count for kind, count in self.counts.items() if kind not in _INNER_STEPS)


class _Stats(Struct, frozen=True):
    cache_hits: _Counts = _Counts()
    cache_misses: _Counts = _Counts()
    dist_compiles: dict[str, int] = {}


class _Shown(Struct, frozen=True):
    stats: _Stats = _Stats()


class Tally(Struct, frozen=True):
    compiles: int = 0
    hits: int = 0
    spread: dict[str, int] = {}  # steps that ran elsewhere, by the address of their server
    failures: tuple[str, ...] = ()  # what it said of compiles that then passed without it


def may_compile(source: Tree, commands: str) -> bool:
    """A build that shows no sign of it is spared the transfer and the server."""
    return bool(commands) and (
        bool(_BUILD_TOOLS.search(commands)) or any(e.path.endswith(_SOURCES) for e in source)
    )


def with_sccache(
    request: Request, context: Context, machine: Machine, tools: ToolchainFacts, step: Step
) -> Request:
    sent = program(context, "sccache", machine)
    own = [input.tree.digest() for input in request.inputs if input.path != "cuda"]
    keys = {
        "FARM_CACHE_NAME": re.sub(r"[^\w.-]", "-", request.workspace, flags=re.ASCII)[:120],
        "FARM_TOOLS_KEY": digest(tools),
        "FARM_INPUTS_KEY": digest(own, request.env, request.files),
        "FARM_SPARE_MEMORY": "" if step.memory_per_compile or step.memory else "1",
    }
    return replace(
        request,
        env=request.env | keys,
        files=request.files | {f"{name}.sh": script(name) for name in _SCRIPTS},
        inputs=(*request.inputs, Input("sccache", sent)) if sent else request.inputs,
    )


def tally(context: Context, result: Result) -> Tally:
    try:
        shown = msgspec.json.decode("".join(output_lines(context, result, "sccache")), type=_Shown)
    except msgspec.DecodeError:
        shown = _Shown()
    hits = shown.stats.cache_hits.sources + len(output_lines(context, result, "restored"))
    failures = tuple(output_lines(context, result, "alone"))
    compiles = hits + shown.stats.cache_misses.sources + len(failures)
    return Tally(compiles, hits, shown.stats.dist_compiles, failures)


def program(context: Context, name: str, machine: Machine) -> Tree:
    """One program of sccache's wheel. Empty if it is not to be had for this machine."""
    if machine.os != "linux" or machine.cpu not in _CPUS:
        return Tree()
    key = f"download/{name}/{VERSION}/{machine.cpu}"
    with _one_fetch_at_a_time:
        if (kept := context.cache.get(key)) is None:
            try:
                file = _installed(name, machine.cpu) or _fetched(context, name, machine.cpu)
            except FarmError as error:
                context.log(f"farm: {error.message}")
                return Tree()
            files = [context.blobs.add_file(file, name)] if file else []
            kept = Outcome("passed", outputs=Tree.of(files))
            context.cache.put(key, kept)
    return kept.outputs


def _installed(name: str, cpu: str) -> Path | None:
    """The wheel is one of farm's own dependencies, so most farms never download it."""
    if sys.platform != "linux" or not sysconfig.get_platform().endswith(cpu):
        return None
    try:
        wheel = metadata.distribution("sccache")
    except metadata.PackageNotFoundError:
        return None
    listed = (wheel.files or ()) if wheel.version == VERSION else ()
    found = (Path(file.locate()).resolve() for file in listed if file.name == name)
    return next((file for file in found if file.is_file()), None)


def _fetched(context: Context, name: str, cpu: str) -> Path | None:
    context.log(f"fetching sccache {VERSION} for {cpu}")
    folder = Path(tempfile.mkdtemp(dir=context.scratch))
    (wheel,) = download_wheels([f"sccache=={VERSION}"], cpu, folder)
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.namelist():
            if member.endswith(f".data/scripts/{name}"):
                file = Path(archive.extract(member, folder))
                file.chmod(0o755)
                return file
    return None
