"""How long, and how often, the engine tries before it gives up."""

import os

from msgspec import Struct

from farm.config.values import seconds
from farm.errors import UsageError

DEFAULT_GRACE = "5m"
TRIES = 3  # of one job, and of one transfer


class Patience(Struct, frozen=True):
    grace: float  # seconds that a node in use may stay out of reach

    @property
    def pause(self) -> float:
        """Seconds before the second try of anything."""
        return min(1.0, max(0.05, self.grace / 20))


def patience_from_environment() -> Patience:
    try:
        return Patience(seconds(os.environ.get("FARM_GRACE") or DEFAULT_GRACE))
    except UsageError as error:
        raise UsageError(error.message, where="FARM_GRACE", fix=error.fix) from error
