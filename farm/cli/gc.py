"""`farm gc`."""

import click
import msgspec

from farm.cli.main import JSON_SCHEMA
from farm.config.values import seconds, size_bytes
from farm.errors import UsageError
from farm.ops.retention import Limits, collect_garbage
from farm.store.home import Store
from farm.text import count, size


@click.command("gc")
@click.option(
    "--max-age", metavar="TIME", default="30d", show_default=True, help="Remove older runs."
)
@click.option(
    "--max-runs",
    type=click.IntRange(min=0),
    default=100,
    show_default=True,
    help="Keep this many runs of each project.",
)
@click.option("--max-size", metavar="SIZE", help="Keep the newest runs that fit, such as 50G.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def command(
    max_age: str, max_runs: int, max_size: str | None, dry_run: bool, as_json: bool
) -> None:
    """Remove old runs, and files that nothing uses. Published and unfinished runs stay."""
    if max_age.strip().isdigit() and int(max_age):
        raise UsageError(f"--max-age {max_age} has no unit", fix=f"for days, write {max_age}d")
    limits = Limits(
        age=seconds(max_age), runs=max_runs, size=size_bytes(max_size) if max_size else None
    )
    collected = collect_garbage(Store(), limits, dry_run=dry_run)
    if as_json:
        head = {"schema": JSON_SCHEMA, "dry_run": dry_run}
        click.echo(msgspec.json.encode(head | msgspec.structs.asdict(collected)))
        return
    verb = "would remove" if dry_run else "removed"
    for each in collected.runs:
        click.echo(f"{verb} run {each.run}, {each.project} {each.version}, by {each.reason}")
    runs, files = count(len(collected.runs), "run"), count(collected.files, "stored file")
    click.echo(f"{verb} {runs} and {files}: {size(collected.bytes)}")
