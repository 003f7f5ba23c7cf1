"""What runs on nodes."""

from functools import cache
from pathlib import Path


@cache
def script(name: str, suffix: str = ".sh") -> str:
    return Path(__file__).with_name(name + suffix).read_text()
