"""Calling git, and keeping one clone of each repository in the store."""

import base64
import hashlib
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from farm.config.recipe import Recipe
from farm.errors import Fault, UsageError
from farm.pipeline.snapshot import Checkout
from farm.store.home import Store
from farm.store.lock import file_lock

_NOT_THERE = (
    "couldn't find remote ref",
    "not our ref",
    "does not appear to be a git",
    "not found",
    "invalid refspec",
    "not allowed",
)
_LONGEST_FETCH = 3600
_COMMITS_SHOWN = 50


def git(
    folder: Path, *arguments: str, settings: Mapping[str, str] = {}
) -> subprocess.CompletedProcess[str]:
    """`settings` travel in the environment, where no process list shows them."""
    # Under a git hook these would point at the hook's own repository.
    own = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    env = {name: value for name, value in os.environ.items() if name not in own}
    first = int(env.get("GIT_CONFIG_COUNT") or 0)
    for number, (key, value) in enumerate(settings.items(), first):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    env |= {"GIT_CONFIG_COUNT": str(first + len(settings)), "GIT_TERMINAL_PROMPT": "0"}
    try:
        return subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=env | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=_LONGEST_FETCH,
            check=False,
        )
    except FileNotFoundError:
        raise Fault("this machine lacks git", fix="apt install git") from None
    except subprocess.TimeoutExpired:
        raise Fault(f"`git {arguments[0]}` did not end within an hour") from None


def ask(folder: Path, *arguments: str) -> str:
    """The answer, or nothing if git has none."""
    done = git(folder, *arguments)
    return "" if done.returncode else done.stdout.strip()


def without_password(url: str) -> str:
    """Over HTTP a user name alone can be a token, too."""
    return re.sub(r"^(https?://)[^/]*@|^(\w+://[^/:@]*):[^/]*(?=@)", r"\1\2", url)


def clone_folder(store: Store, url: str) -> Path:
    name = hashlib.sha256(without_password(url).encode()).hexdigest()[:16]
    return store.home / "repos" / name


@contextmanager
def checked_out(
    store: Store, url: str, ref: str, *, submodules: tuple[str, ...], trusted: bool
) -> Iterator[Path]:
    """The store's clone at `ref`, held for as long as the caller reads it.

    `submodules` are the paths under which to fetch them.
    """
    if ref.startswith(("-", "+", "^")) or re.search(r"[\s:*\\]", ref) or url.startswith("-"):
        raise UsageError(
            f"{without_password(url)} {ref!r} is not a repository and a ref",
            fix="give a branch, a tag or a commit",
        )
    folder = clone_folder(store, url)
    folder.mkdir(parents=True, exist_ok=True)
    settings = _settings(url, trusted)

    def must(*arguments: str) -> None:
        if (done := git(folder, *arguments, settings=settings)).returncode:
            raise _fetch_error(url, ref, done.stderr)

    with file_lock(folder.with_suffix(".lock")):
        must("init", "--quiet")
        (folder / ".git/index.lock").unlink(missing_ok=True)  # left by a killed run
        must("config", "remote.origin.url", without_password(url))
        refs = ("+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")
        must("fetch", "--quiet", "--prune", "--no-recurse-submodules", "origin", *refs)
        commit = _commit_of(folder, ref)
        if not commit:
            must("fetch", "--quiet", "--no-recurse-submodules", "origin", ref or "HEAD")
            commit = "FETCH_HEAD"
        must("checkout", "--quiet", "--force", "--detach", commit)
        must("clean", "--quiet", "-ffdx")
        if (folder / ".gitmodules").exists():
            must("submodule", "--quiet", "deinit", "--force", "--all")
            if wanted := _submodules_under(folder, submodules):
                update = ("update", "--init", "--force", "--recursive")
                must("submodule", "--quiet", *update, "--", *wanted)
        yield folder


def commits_between(store: Store, recipe: Recipe, checkout: Checkout, old_commit: str) -> list[str]:
    """One line each, newest first. None if the history does not have both."""
    span = f"{old_commit}..{checkout.commit}"
    for folder in (clone_folder(store, checkout.repo), Path(recipe.folder)):
        arguments = ("log", f"-{_COMMITS_SHOWN}", "--format=%h %s", "--end-of-options", span)
        if old_commit and folder.is_dir() and (lines := ask(folder, *arguments)):
            return lines.splitlines()
    return []


def _submodules_under(folder: Path, paths: tuple[str, ...]) -> list[str]:
    """Those that hold one of the paths count too."""
    rows = (row.split("\t", 1) for row in ask(folder, "ls-files", "-z", "--stage").split("\0"))
    submodules = [Path(row[1]) for row in rows if row[0].startswith("160000")]
    return [
        str(submodule)
        for submodule in submodules
        if any(
            submodule.is_relative_to(path) or Path(path).is_relative_to(submodule) for path in paths
        )
    ]


def _commit_of(folder: Path, ref: str) -> str:
    names = [f"refs/tags/{ref}", f"refs/remotes/origin/{ref}"] if ref else []
    if re.fullmatch(r"[0-9a-fA-F]{4,64}", ref):
        names.append(ref)
    commits = (ask(folder, "rev-parse", "--verify", "--quiet", f"{n}^{{commit}}") for n in names)
    return next(filter(None, commits), "")


def _settings(url: str, trusted: bool) -> dict[str, str]:
    settings = {"core.autocrlf": "false", "core.hooksPath": os.devnull}
    parts = urlsplit(url)
    if trusted and (url.startswith("/") or parts.scheme == "file"):
        # A stranger's submodule could otherwise name any repository on this machine.
        settings["protocol.file.allow"] = "always"
    if parts.scheme in ("http", "https") and parts.username:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        site = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/"
        header = f"Authorization: Basic {base64.b64encode(login.encode()).decode()}"
        settings[f"http.{site}.extraHeader"] = header
    return settings


def _fetch_error(url: str, ref: str, said: str) -> UsageError | Fault:
    lines = [line.removeprefix("fatal: ") for line in said.splitlines() if line.strip()]
    message = f"cannot get {ref or 'HEAD'} of {without_password(url)}: {(lines or ['?'])[0]}"
    if any(sign in said for sign in _NOT_THERE):
        return UsageError(message, fix="check the repository and the ref, which go together")
    return Fault(message, fix="check that `git ls-remote` reaches it from this machine")
