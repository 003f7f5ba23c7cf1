"""The controller's own log of a run: `farm.log`, one JSON object a line."""

import contextlib
from pathlib import Path

import structlog
from structlog.typing import FilteringBoundLogger

from farm.engine.masking import Masker

Journal = FilteringBoundLogger


class _File:
    def __init__(self, path: Path) -> None:
        self._path = path

    def info(self, line: str) -> None:
        # A full disk is reported by the store, where it matters.
        with contextlib.suppress(OSError), self._path.open("a") as file:
            file.write(f"{line}\n")

    warning = error = info


def open_journal(path: Path, masker: Masker) -> Journal:
    journal: Journal = structlog.wrap_logger(
        _File(path),
        wrapper_class=structlog.make_filtering_bound_logger("info"),
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            lambda _logger, _level, event: {
                key: masker.text(value) if isinstance(value, str) else value
                for key, value in event.items()
            },
            structlog.processors.JSONRenderer(),
        ],
    ).bind()
    return journal
