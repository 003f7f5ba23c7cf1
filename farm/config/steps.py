"""The recipe's tables for work that runs on build nodes."""

from farm.config.values import Archs, Duration, Name, Size, Table


class Cuda(Table, frozen=True, kw_only=True):
    archs: Archs = ""
    archs_from: str = ""
    toolkit: str = ""  # a pin, such as "13.0"
    libraries: tuple[Name, ...] = ()  # those the toolkit must have beside the runtime: "cublas"


class Place(Table, frozen=True, kw_only=True):
    """Where a step runs. A step that names an image or a Dockerfile replaces its target's."""

    image: str = ""
    dockerfile: str = ""
    build_args: dict[str, str] = {}
    setup: str = ""
    labels: tuple[str, ...] = ()


class Step(Place, frozen=True, kw_only=True):
    env: dict[str, str] = {}
    secrets: tuple[str, ...] = ()
    timeout: Duration = "12h"
    silence: Duration = 0
    memory: Size = 0
    memory_per_compile: Size = 0
    toolkit: str = ""
    archs: Archs = ""
    cache: bool = False


class Check(Step, frozen=True, kw_only=True):
    name: Name
    run: str = ""
    nvrtc: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()  # for NVRTC
    needs: tuple[Name, ...] = ()  # builds whose outputs it sees


class Kernels(Step, frozen=True, kw_only=True):
    sources: tuple[str, ...]
    flags: tuple[str, ...] = ()
    objects: bool = False  # also NAME.o, for a program that launches with <<<>>>


class Build(Step, frozen=True, kw_only=True):
    name: Name = "build"
    run: str
    needs: tuple[Name, ...] = ()
    outputs: tuple[str, ...] = ()  # what the steps that need it see; default: all that it made
    sccache: bool = True
