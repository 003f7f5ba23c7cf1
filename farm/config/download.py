"""A file that is fetched once and known by its hash."""

from farm.config.values import Inside, Sha256, Table


class Download(Table, frozen=True, kw_only=True):
    url: str  # http(s), file, a path beside the recipe, or "pypi:NAME==VERSION"
    sha256: Sha256
    path: Inside  # where it is put
    unpack: bool = False  # an archive becomes the folder `path`, less its one top folder
