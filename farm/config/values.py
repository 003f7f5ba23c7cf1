"""The base of every table in a recipe or inventory, and values with a unit."""

from typing import Annotated

from msgspec import Meta, Struct


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A TOML table. A `ValueError` from `__post_init__` is reported with the table's line."""


Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._+-]*\Z", max_length=100)]
Duration = Annotated[str | int, Meta(description='Seconds, or a time such as "90s" or "1h30m".')]
Size = Annotated[str | int, Meta(description='Bytes, or a size such as "512M" or "6G".')]
Archs = Annotated[
    str | tuple[str | int, ...], Meta(description='GPU archs, such as "80;90a;120+PTX".')
]
Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{64}\Z")]
