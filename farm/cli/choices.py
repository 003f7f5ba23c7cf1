"""The options that say what to build, which `farm build` and `farm plan` share."""

from collections.abc import Callable
from typing import TypeVar

import click

Callback = TypeVar("Callback", bound=Callable[..., int])

_OPTIONS = (
    click.option(
        "--target",
        "targets",
        multiple=True,
        metavar="T",
        help="A target or a glob; may be repeated. Default: all.",
    ),
    click.option(
        "--archs", default="", metavar="LIST", help="GPU archs, in place of the recipe's."
    ),
    click.option("--version", default="", metavar="V", help="In place of the recipe's version."),
    click.option("--repo", default="", metavar="URL", help="Build this, not the working tree."),
    click.option("--ref", default="", metavar="REF", help="A branch, tag or commit."),
    click.option("--fatbins", default="", metavar="DIR", help="Take these in place of [kernels]."),
    click.option("--host-only", is_flag=True, help="Build with no fatbins, and mark the archives."),
    click.option("--inventory", default="", metavar="PATH", help="A file or folder of nodes."),
)


def build_choices(callback: Callback) -> Callback:
    """Each is named as its field in `BuildOptions`."""
    for option in reversed(_OPTIONS):
        callback = option(callback)
    return callback
