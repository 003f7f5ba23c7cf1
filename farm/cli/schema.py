"""`farm schema`"""

import json

import click

from farm.config.schema import inventory_schema, recipe_schema


@click.command("schema")
@click.argument(
    "file", type=click.Choice(["recipe", "inventory"], case_sensitive=False), default="recipe"
)
def command(file: str) -> None:
    """Print the JSON Schema of farm.toml or of an inventory file, for an editor to use."""
    click.echo(json.dumps(recipe_schema() if file == "recipe" else inventory_schema(), indent=2))
