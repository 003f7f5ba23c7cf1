"""The recipe's `[audit]` table."""

from farm.config.values import Table


class Audit(Table, frozen=True, kw_only=True):
    pass
