"""Pins the source of a run: the working tree, or one commit of a repository."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from farm.config.recipe import Recipe
from farm.errors import ConfigError, Fault, ProjectError, UsageError
from farm.jobs.tree import Entry, Tree
from farm.pipeline.snapshot import Checkout
from farm.runs.forks import is_fork, located
from farm.runs.git import ask, checked_out, git, without_password
from farm.runs.listing import list_files, store_files
from farm.runs.options import BuildOptions
from farm.store.home import Store


@contextmanager
def source_folder(
    store: Store, recipe: Recipe, options: BuildOptions
) -> Iterator[tuple[Path, Checkout]]:
    """Where the source lies, and what is known of it before its files are read."""
    folder, source = Path(recipe.folder), recipe.source
    tracked = _is_tracked(folder)
    # A ref belongs to its repository, so the recipe's ref does not apply to another one.
    ref = options.ref or ("" if options.repo else source.ref)
    if not (options.repo or source.repo or ref):
        yield folder, _describe(folder) if tracked else Checkout(tree=Tree())
        return
    if options.repo or source.repo:
        url = located(options.repo, Path.cwd()) if options.repo else located(source.repo, folder)
    elif not (tracked and (url := ask(folder, "rev-parse", "--show-toplevel"))):
        raise UsageError(f"the ref {ref!r} has no repository", fix="pass --repo too")
    fork = is_fork(recipe, options.repo, ref)
    # A recipe in a subfolder of its checkout builds that subfolder of any copy.
    inner = ask(folder, "rev-parse", "--show-prefix") if tracked and not source.repo else ""
    wanted = tuple(inner + path for path in source.paths) or (".",)
    submodules = wanted if source.submodules else ()
    with checked_out(store, url, ref, submodules=submodules, trusted=not fork) as clone:
        known = replace(_describe(clone), repo=without_password(url), ref=ref, fork=fork)
        within = (clone / inner).resolve()
        yield within if within.is_dir() and within.is_relative_to(clone.resolve()) else clone, known


def read_source(
    store: Store,
    recipe: Recipe,
    folder: Path,
    known: Checkout,
    private: list[Path],
    *,
    names_only: bool,
) -> Checkout:
    """`private` are files and folders, such as keys, that stay out of it wherever they lie."""
    listing = list_files(store, folder, tracked=bool(known.commit))
    inside = [str(path.relative_to(folder)) for path in private if path.is_relative_to(folder)]
    paths = [path for path in listing.paths if not _under(path, inside)]
    missing = listing.missing_submodules
    if chosen := [path.removeprefix("./").rstrip("/") for path in recipe.source.paths]:
        for name in chosen:
            if not any(_under(path, [name]) for path in (*paths, *missing)):
                message = f"[source] paths: the source has no {name!r}"
                raise ConfigError(message, where="farm.toml", fix="correct the path")
        paths = [path for path in paths if _under(path, chosen)]
        missing = tuple(path for path in missing if _under(path, chosen))
    if names_only:
        tree = Tree.of(Entry(path, "file") for path in paths)
    else:
        tree = store_files(store, folder, paths)
        if recipe.source.history:
            tree = Tree.of([*tree, *_history(store, folder, known)])
    dirty = bool(known.commit) and not names_only and _is_dirty(folder, paths)
    tree = Tree.of([*tree, *_fetched(store, recipe)]) if recipe.source.fetch else tree
    return replace(known, tree=tree, dirty=dirty, missing_submodules=missing)


def _is_tracked(folder: Path) -> bool:
    """A folder that its checkout ignores is no part of it."""
    if not shutil.which("git") or not any(
        (up / ".git").exists() for up in (folder, *folder.parents)
    ):
        return False
    return (folder / ".git").exists() or git(folder, "check-ignore", "--quiet", ".").returncode == 1


def _describe(folder: Path) -> Checkout:
    commit, _, epoch = ask(folder, "log", "-1", "--no-show-signature", "--format=%H %ct").partition(
        " "
    )
    return Checkout(
        tree=Tree(),
        repo=without_password(ask(folder, "remote", "get-url", "origin")),
        ref=ask(folder, "branch", "--show-current"),
        commit=commit,
        epoch=int(epoch or 0),
    )


def _is_dirty(folder: Path, paths: list[str]) -> bool:
    untracked = ask(folder, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
    edited = git(folder, "diff", "--quiet", "HEAD", "--", ".").returncode != 0
    return edited or not set(untracked).isdisjoint(paths)


def _under(path: str, folders: list[str]) -> bool:
    return any(name in (".", path) or path.startswith(f"{name}/") for name in folders)


def _history(store: Store, folder: Path, known: Checkout) -> Tree:
    """A fresh .git, with none of the checkout's hooks, remotes or credentials."""
    if not known.commit:
        message = "[source] history: the source is not in a git repository"
        raise ConfigError(message, where="farm.toml", fix="commit it, or leave `history` out")
    top = ask(folder, "rev-parse", "--show-toplevel")
    with tempfile.TemporaryDirectory(dir=store.home) as scratch:
        for arguments in (
            ("init", "--quiet", "--template="),
            (
                "fetch",
                "--quiet",
                "--update-shallow",
                "--no-write-fetch-head",
                "--tags",
                top,
                "HEAD",
            ),
            ("update-ref", "--no-deref", "HEAD", known.commit),
            ("read-tree", f"HEAD:{ask(folder, 'rev-parse', '--show-prefix')}"),
        ):
            settings = {"core.logAllRefUpdates": "false", "pack.threads": "1"}
            if (done := git(Path(scratch), *arguments, settings=settings)).returncode:
                raise Fault(f"cannot copy the source's history: {done.stderr.strip()}")
        return store.blobs.add_folder(Path(scratch))


def _fetched(store: Store, recipe: Recipe) -> Iterator[Entry]:
    from farm.pipeline.downloads import fetch

    for download in recipe.source.fetch:
        try:
            yield from fetch(download, recipe.folder, store.blobs, store.cache)
        except ProjectError as error:
            raise ConfigError(error.message, where="farm.toml", fix=error.fix) from error
