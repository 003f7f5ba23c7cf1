"""The recipe's `[nightly]`, `[notify]` and `[publish]` tables."""

from farm.config.values import Table


class Nightly(Table, frozen=True, kw_only=True):
    schedule: str = ""


class Notify(Table, frozen=True, kw_only=True):
    pass


class Publish(Table, frozen=True, kw_only=True):
    pass
