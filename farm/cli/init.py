"""`farm init`"""

from pathlib import Path

import click

from farm.config.starter.draft import draft_recipe
from farm.errors import UsageError


@click.command("init")
def command() -> None:
    """Write a farm.toml for the CMake, cargo, Make or Python project in this folder."""
    folder = Path.cwd()
    for file in folder.iterdir():
        if file.name.lower() == "farm.toml":
            raise UsageError(
                "there is a recipe here already",
                where=file.name,
                fix="edit it, or move it away and run `farm init` again",
            )
    tool, recipe = draft_recipe(folder)
    with (folder / "farm.toml").open("x", encoding="utf-8") as written:
        written.write(recipe)
    click.echo(f"Wrote farm.toml for this {tool} project. Read it, then run `farm build`.")
