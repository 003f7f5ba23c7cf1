"""Tells a build job what its target's packages want. `collect.sh` fetches it on the node."""

import re
import shlex

from msgspec import Struct

from farm.config.package import Files, Package
from farm.config.recipe import Target
from farm.pipeline.scripts import script

LIBRARY_FOLDER = "lib"


class Wanted(Struct, frozen=True, kw_only=True):
    """One entry of `files` or `bundle`, or the package's `file`."""

    slot: str  # the folder under packages/ in a build's outputs
    place: str  # in the archive
    files: Files
    bundled: bool = False

    def is_from(self, build: str) -> bool:
        return bool(self.files.source) and self.files.build in ("", build)


def wanted_by(package: Package) -> list[Wanted]:
    entries = [
        (place, Files(source=files) if isinstance(files, str) else files, False)
        for place, files in package.files.items()
        if files != ""
    ]
    entries += [(f"{LIBRARY_FOLDER}/", Files(source=name), True) for name in package.bundle]
    if package.file:
        entries = [(".", Files(source=package.file), False)]
    return [
        Wanted(slot=f"{package.name}/{index}", place=place, files=files, bundled=bundled)
        for index, (place, files, bundled) in enumerate(entries)
    ]


def collect_files(target: Target, build_name: str) -> dict[str, str]:
    """For `Request.files`. The build then runs `bash "$FARM_WORK/collect.sh"`."""
    calls = [
        shlex.join(_call(wanted, package, target))
        for package in target.package
        for wanted in wanted_by(package)
        if wanted.is_from(build_name)
    ]
    return {"collect.sh": script("collect"), "wanted.sh": "".join(f"{call}\n" for call in calls)}


def _call(wanted: Wanted, package: Package, target: Target) -> list[str]:
    source = package.fill(
        wanted.files.source, target.name, "${FARM_VERSION}", "${FARM_SHORT_COMMIT}"
    )
    is_library = wanted.bundled and "/" not in source
    return [
        "want",
        wanted.slot,
        "library" if is_library else "path",
        "yes" if package.strip and not wanted.bundled else "no",
        *(("", source) if is_library else _split_at_wildcard(source)),
        *(pattern for exclude in wanted.files.exclude for pattern in _shell_patterns(exclude)),
    ]


def _split_at_wildcard(source: str) -> tuple[str, str]:
    parts = source.rstrip("/").split("/")
    plain = next((n for n, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts))
    return "/".join(parts[:plain]), "/".join(parts[plain:])


def _shell_patterns(exclude: str) -> list[str]:
    """A name matches at any depth; a path, which gets a leading slash, only from the top."""
    pattern = exclude.removeprefix("./").removesuffix("/")
    if "/" not in pattern:
        return [pattern]
    rooted = "/" + pattern.lstrip("/")
    return [rooted, rooted.replace("/**/", "/")]
