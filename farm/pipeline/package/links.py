"""Turns copies back into the links that they were, where those stay inside the package."""

import posixpath
from collections.abc import Mapping

from farm.errors import ProjectError
from farm.jobs.links import real_path
from farm.jobs.tree import Entry, Tree


def restore_links(files: Mapping[str, Entry], links: Mapping[str, str]) -> Tree:
    """A link is kept when, in the package, it leads to the very content it led to on the node."""
    entries = dict(files)
    # Inner links first, in a copied folder as in the real one, so that the two still compare equal.
    for path in sorted(links, key=lambda path: (-path.count("/"), path)):
        end = _follow(path, links[path], entries)
        copy = _content(path, entries)
        if end is not None and end != path and _is_same(copy, _content(end, entries)):
            for inner in copy:
                del entries[posixpath.join(path, inner).rstrip("/")]
            entries[path] = Entry(path, "link", links[path])
        elif not copy:
            raise ProjectError(
                f"{path} is a link to {links[path]}, which is not there",
                fix="mend the link, or leave it out with exclude",
            )
    return Tree.of(entries.values())


def _is_same(copy: dict[str, str], original: dict[str, str]) -> bool:
    """The node makes no copy of a link that dangles there, or that leads to a folder above it."""
    if not copy:
        return bool(original)
    return copy == original


def _content(path: str, entries: Mapping[str, Entry]) -> dict[str, str]:
    if path in entries:
        return {"": entries[path].content}
    start = f"{path}/" if path else ""
    return {key[len(start) :]: e.content for key, e in entries.items() if key.startswith(start)}


def _follow(path: str, target: str, entries: Mapping[str, Entry]) -> str | None:
    """Where a link at `path` would lead; None if out of the package, or round in a circle."""

    def target_of(at: str) -> str | None:
        return target if at == path else entries[at].target if at in entries else None

    return real_path(path, target_of)
