"""How much one input may unpack to, the archives inside it included."""

from dataclasses import dataclass, field

from farm.errors import InputError

MAX_BYTES = 32 << 30
MAX_MEMBERS = 250_000
MAX_NESTING = 3  # archives inside the outermost one
MAX_PATH = 4096
MAX_FOLDERS = 256  # in one member's path

_FIX = "unpack it with another tool, and give farm the part that matters"


@dataclass
class _Spent:
    bytes: int = 0
    members: int = 0


@dataclass(frozen=True)
class Budget:
    max_bytes: int = MAX_BYTES
    max_members: int = MAX_MEMBERS
    names: tuple[str, ...] = ()  # of the inner archives that lead here
    _spent: _Spent = field(default_factory=_Spent)

    def nested(self, name: str) -> "Budget":
        """For the archive `name` inside this one. Both draw on the same totals."""
        names = (*self.names, name)
        if len(names) > MAX_NESTING:
            raise InputError(
                f"archives nest deeper than the limit of {MAX_NESTING}",
                where="/".join(names),
                fix=_FIX,
            )
        return Budget(self.max_bytes, self.max_members, names, self._spent)

    def spend(self, where: str, size: int, members: int = 1) -> None:
        self._spent.bytes += size
        self._spent.members += members
        if self._spent.bytes > self.max_bytes:
            limit = f"{self.max_bytes / (1 << 30):.3g} GiB"
            raise InputError(f"it unpacks to more than the limit of {limit}", where=where, fix=_FIX)
        if self._spent.members > self.max_members:
            raise InputError(
                f"it holds more than the limit of {self.max_members:,} members",
                where=where,
                fix=_FIX,
            )
