"""The recipe's `[[package]]` tables."""

from typing import Literal

from msgspec import field

from farm.config.values import Name, Table


class Files(Table, frozen=True, kw_only=True):
    """The long form of a value in `[package.files]`."""

    source: str = field(name="from", default="")
    text: str | None = None  # the file's content, in place of `from`
    exclude: tuple[str, ...] = ()
    optional: bool = False
    build: str = ""  # which build to take it from, when there are several


class Package(Table, frozen=True, kw_only=True):
    name: Name
    format: Literal["tar.gz", "zip", "tar.zst"] = "tar.gz"
    filename: str = "{name}-{version}-{target}"
    top_folder: bool = True
    files: dict[str, str | Files] = {}
    require: tuple[str, ...] = ()
    file: str = ""  # an archive or wheel that the build made itself, in place of `files`
    strip: bool = False
    bundle: tuple[str, ...] = ()  # libraries to put in lib/, found through $ORIGIN
