"""farm doctor"""

from pathlib import Path

import click
import msgspec

from farm.cli.main import JSON_SCHEMA
from farm.config.load import load_inventory
from farm.engine.fleet import Fleet
from farm.errors import Fault
from farm.runs.checkup import check_node
from farm.store.home import Store
from farm.text import printable


@click.command()
@click.option("--inventory", type=click.Path(path_type=Path), help="A file or folder of nodes.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(inventory: Path | None, as_json: bool) -> int:
    """Say what each machine lacks, and how to install it.

    Exits with 3 if a node is down or cannot do one of its roles. `farm plan` says what that means
    for a recipe.
    """
    with Fleet(Store(), load_inventory(Path.cwd(), inventory)) as fleet:
        found = {node.name: check_node(node) for node in fleet.probe()}
    if as_json:
        nodes = [{"name": name, "points": points} for name, points in found.items()]
        click.echo(msgspec.json.encode({"schema": JSON_SCHEMA, "nodes": nodes}))
    else:
        for name, points in found.items():
            click.secho(name, bold=True)
            for point in points:
                mark = "ok" if point.ok else "NEEDS" if point.needed else "lacks"
                click.echo(f"  {mark:6} {point.topic:15} {printable(point.detail)}")
                if point.fix:
                    click.echo(f"{'':25}fix: {point.fix}")
    unfit = any(point.needed and not point.ok for points in found.values() for point in points)
    return Fault.exit_code if unfit else 0
