"""Rules about the archive itself: its files, links, modes and size."""

import posixpath
import re
from collections.abc import Iterator

from farm.audit.catalogue import finding
from farm.audit.policy import Policy
from farm.audit.release import Item, Release
from farm.audit.survey import HOME_FOLDERS
from farm.config.values import size_bytes
from farm.jobs.outcome import Finding, Severity
from farm.text import size

_SHARED_LIBRARY = re.compile(r".+\.so(\.\d+)*")
_LINKER_SCRIPT = re.compile(r"\b(INPUT|GROUP) *\(")
_ONLY_NAMED_SO = re.compile(r"(^|/)(man\d/|\._)")  # a manual page, or the metadata of macOS
_LICENCE_FILE = re.compile(
    r"(.*/)?([\w.+-]*[._-])?(LICEN[CS]E|COPYING)([._-][\w.+-]+)?"  # LICENSE-MIT, zlib.LICENSE
    r"|(?i:.*licen[cs]e.*\.(txt|md|rst)|(.*/)?licen[cs]es/[\w./+-]+)"
)


def check_files(release: Release, policy: Policy) -> Iterator[Finding]:
    for item in release.items.values():
        if item.damage:
            yield finding("damaged-file", item.path, item.damage)
    for item in release.installed:
        if item.link is not None:
            real = release.real_path(item.path)
            if real not in release.items and real not in release.folders:
                where = "outside the release" if real is None else "not in the release"
                message = f"points to {item.link}, which is {where}"
                in_companion = policy.has_companions and real is not None
                yield finding("link-dangling", item.path, message, "note" if in_companion else None)
        elif _SHARED_LIBRARY.fullmatch(item.name) and not item.binary and not item.damage:
            yield from _false_library(item)
        elif not item.executable:
            yield from _lost_mode(item, release)


def check_size(release: Release, policy: Policy) -> Iterator[Finding]:
    limit = size_bytes(policy.audit.max_size)
    if release.kind != "folder" and 0 < limit <= release.size:
        message = f"{release.name} is {size(release.size)}; it must be under {size(limit)}"
        yield finding("too-large", "", message)


def check_licences(release: Release, policy: Policy) -> Iterator[Finding]:
    """A NOTICE deeper down came with someone else's code, and speaks of their source tree."""
    for notice in release.installed:
        inside = release.inside_top(notice.path)
        if not re.fullmatch(r"([^/]+\.dist-info/(licenses/)?)?NOTICE(\.\w+)?", inside, re.I):
            continue
        words = re.findall(r"[\w./+-]{7,200}", re.sub(r"(://|www\.)\S+", " ", notice.text))
        names = dict.fromkeys(word.removeprefix("./").strip("./") for word in words)
        for name in filter(_LICENCE_FILE.fullmatch, names):
            if not any(_is_named(path, name) for path in release.items):
                message = f"names {name}, which is not in the release"
                severity: Severity = "warning" if "/" in inside else "error"
                yield finding("licence-missing", notice.path, message, severity)


def check_builder_paths(release: Release, policy: Policy) -> Iterator[Finding]:
    for item in release.items.values():
        sought = policy.builder_paths or HOME_FOLDERS
        if text := next((item.mentions[path] for path in sought if path in item.mentions), ""):
            yield finding("builder-path", item.path, f"holds a path of its builder: {text}")


def _false_library(item: Item) -> Iterator[Finding]:
    if _SHARED_LIBRARY.fullmatch(item.text) and " " not in item.text:
        message = f"was a link to {item.text}, and is now a small text file"
        yield finding("link-flattened", item.path, message)
    elif not _LINKER_SCRIPT.search(item.text) and not _ONLY_NAMED_SO.search(item.path):
        yield finding("damaged-file", item.path, "is named as a shared library, but is not one")


def _lost_mode(item: Item, release: Release) -> Iterator[Finding]:
    folder = posixpath.dirname(release.inside_top(item.path))
    in_bin = posixpath.basename(folder) in ("bin", "sbin")
    if item.is_program:
        severity: Severity = "error" if in_bin or not folder else "warning"
        yield finding("not-executable", item.path, "is a program with no exec bit", severity)
    elif folder == "bin" and item.text == "#!":
        severity = "warning" if "." in item.name else "error"  # it may be meant for `source`
        yield finding("not-executable", item.path, "is a script with no exec bit", severity)


def _is_named(path: str, name: str) -> bool:
    """LICENSE is met by LICENSE.txt too, and a folder by what it holds."""
    return f"/{path}".endswith(f"/{name}") or any(f"/{name}{end}" in f"/{path}" for end in "./")
