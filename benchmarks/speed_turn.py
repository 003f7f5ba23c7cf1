"""One turn of the builds behind `benchmarks.speed`. Each is run once, and only if a row asks."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks import llama
from farm.cuda.archs import parse_archs
from tests.project import Project
from tests.rigs.ssh import SshNode

SIX_ARCHS = "75;80;86;90a;100;120"


@dataclass
class Built:
    seconds: float
    report: dict

    @property
    def compiled(self) -> dict[str, float]:
        """The seconds of each source that was not reused."""
        seconds: dict[str, float] = {}
        for shard in self.report["shards"]:
            seconds[shard["source"]] = seconds.get(shard["source"], 0) + shard["seconds"]
        return seconds


class Turn(ExitStack):
    def __init__(self, folder: Path, sources: list[str]) -> None:
        super().__init__()
        self._folder, self._sources = folder, sources
        self._toolkit = llama.toolkit()
        self.cores = len(os.sched_getaffinity(0))

    @cached_property
    def cold(self) -> Built:
        return self._build(self._kernels, "kernels")

    @cached_property
    def make(self) -> float:
        project = llama.checkout(self._folder / "make")
        llama.write_kernels(project, self._sources)
        return self._time(project, f"make -j{self.cores}")

    @cached_property
    def unchanged(self) -> Built:
        assert self.cold.compiled
        return self._build(self._kernels, "kernels")

    @cached_property
    def edited(self) -> Built:
        project = llama.checkout(self._folder / "edited")
        llama.write_kernels(project, self._sources)
        llama.edit(project, self.middling)
        with closing(SshNode("new", toolkit=self._toolkit)) as node:
            project.write("inventory/nodes.toml", node.inventory())
            return self._build(project, "kernels")

    @cached_property
    def heavy(self) -> Built:
        project = self._on_two_nodes("heavy")
        llama.write_kernels(project, [llama.EMPTY], SIX_ARCHS)
        self._build(project, "heavy")
        llama.write_kernels(project, [self.heaviest], SIX_ARCHS)
        return self._build(project, "heavy")

    @cached_property
    def nvcc_threads(self) -> float:
        project = llama.checkout(self._folder / "threads")
        llama.write_kernels(project, [self.heaviest], SIX_ARCHS)
        return self._time(project, f"{self._on_two_cores} make THREADS='--threads 2'")

    @cached_property
    def cmake_cold(self) -> Built:
        project = self._on_two_nodes("cmake")
        llama.write_cmake(project, [llama.EMPTY])
        self._build(project, "cmake")  # sends the source and the compilers
        llama.write_cmake(project, self._sources)
        return self._build(project, "cmake")

    @cached_property
    def cmake_edited(self) -> Built:
        assert self.cmake_cold.report["compiler_caches"]
        project = self._on_two_nodes("cmake-edited")
        llama.write_cmake(project, self._sources)
        llama.edit(project, self.middling)
        return self._build(project, "cmake")

    @cached_property
    def cmake(self) -> float:
        """With no farm, a fresh checkout is a cold build whatever was edited."""
        project = llama.checkout(self._folder / "cmake-alone")
        llama.write_cmake(project, self._sources)
        commands = llama.CMAKE_BUILD.format(archs=parse_archs(llama.ARCHS).cmake, jobs=2)
        return self._time(project, f"{self._on_two_cores} sh -c '{commands}'")

    @property
    def heaviest(self) -> str:
        return self._by_time[-1]

    @property
    def middling(self) -> str:
        return self._by_time[(len(self._by_time) - 1) // 2]

    @property
    def _by_time(self) -> list[str]:
        return sorted(self.cold.compiled, key=self.cold.compiled.get)

    @cached_property
    def _kernels(self) -> Project:
        project = llama.checkout(self._folder / "kernels")
        llama.write_kernels(project, self._sources)
        return project

    @cached_property
    def _two_cores(self) -> list[int]:
        if self.cores < 2:
            sys.exit("two one-core nodes need two cores")
        return sorted(os.sched_getaffinity(0))[:2]

    @property
    def _on_two_cores(self) -> str:
        return f"taskset -c {','.join(map(str, self._two_cores))}"

    @cached_property
    def _two_nodes(self) -> str:
        """Their inventory. A node's processes inherit the one core that it is started on."""
        everywhere, tables = os.sched_getaffinity(0), []
        for core in self._two_cores:
            os.sched_setaffinity(0, {core})
            try:
                node = self.enter_context(closing(SshNode(f"core-{core}", toolkit=self._toolkit)))
            finally:
                os.sched_setaffinity(0, everywhere)
            assert node.ssh("nproc").strip() == "1"
            tables.append(node.inventory(sccache_dist=node.address))
        return "".join(tables)

    def _on_two_nodes(self, name: str) -> Project:
        project = llama.checkout(self._folder / name)
        project.write("inventory/nodes.toml", self._two_nodes)
        return project

    def _build(self, project: Project, store: str) -> Built:
        env = self._toolkit.env | {
            "FARM_HOME": str(self._folder / f"store-{store}"),
            "FARM_LOCKS": str(self._folder / "locks"),
        }
        began = time.perf_counter()
        ran = project.build(env=env)
        seconds = _told(f"farm build in {project.folder.name}", began)
        if ran.code or ran.json["verdict"] != "ready":
            raise RuntimeError(ran.err[-4000:])
        return Built(seconds, ran.json)

    def _time(self, project: Project, commands: str) -> float:
        env = os.environ | self._toolkit.env
        began = time.perf_counter()
        subprocess.check_output(commands, shell=True, cwd=project.folder, env=env)
        return _told(f"the peer in {project.folder.name}", began)


def _told(what: str, began: float) -> float:
    seconds = time.perf_counter() - began
    print(f"  {what}: {seconds:.1f} s", file=sys.stderr)
    return seconds
