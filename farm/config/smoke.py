"""The recipe's `[[smoke]]` and `[hosts]` tables."""

from farm.config.values import Table


class Smoke(Table, frozen=True, kw_only=True):
    run: tuple[str, ...]
    name: str = ""
    package: str = ""
    expect: str = ""
    gpu: bool = False


class Hosts(Table, frozen=True, kw_only=True):
    images: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    each_gpu: bool = False
