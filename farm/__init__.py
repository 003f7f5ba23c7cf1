"""The release farm for CUDA software.

What `__all__` names is the public API. Every module of the package is private.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from farm.api import build, inspect
    from farm.audit.inspection import Inspection
    from farm.errors import FarmError
    from farm.report.model import Artifact, JobReport, Report, TargetReport

__all__ = [
    "Artifact",
    "FarmError",
    "Inspection",
    "JobReport",
    "Report",
    "TargetReport",
    "build",
    "inspect",
]

# Imported on first use, since every command imports this file.
_HOMES = {"build": "api", "inspect": "api", "Inspection": "audit.inspection", "FarmError": "errors"}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'farm' has no attribute {name!r}")
    return getattr(importlib.import_module(f"farm.{_HOMES.get(name, 'report.model')}"), name)
