"""Each rule is a function from a release and a policy to its findings."""

from collections.abc import Sequence


def some_of(names: Sequence[str], shown: int = 3) -> str:
    rest = len(names) - shown
    return ", ".join(names[:shown]) + (f" and {rest} more" if rest > 0 else "")
