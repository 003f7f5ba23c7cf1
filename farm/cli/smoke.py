"""`farm smoke`."""

from pathlib import Path

import click


@click.command("smoke")
@click.argument("archive", type=click.Path(path_type=Path))
@click.argument("words", nargs=-1, required=True, metavar="-- PROGRAM [ARGS]...")
@click.option("--inventory", type=click.Path(path_type=Path), help="An inventory file or folder.")
@click.option("--strict", is_flag=True, help="Exit 1 if no node could launch it.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def command(
    archive: Path, words: tuple[str, ...], inventory: Path | None, strict: bool, as_json: bool
) -> int:
    """Launch any archive in a clean room, in four ways. It needs no recipe.

    PROGRAM is a path in the archive, as in: farm smoke app.tar.gz -- bin/app --version
    """
    from farm.cli.conclude import conclude
    from farm.runs.lifecycle import create_run, finish_run
    from farm.runs.smoke import resolve_archive
    from farm.store.home import Store

    store = Store()
    run = create_run(store, resolve_archive(store, archive, words, inventory))
    return conclude(finish_run(store, run, progress=True), as_json=as_json, strict=strict)
