"""The dashboard's templates and static files."""

import hashlib
import time
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment

from farm.report import html
from farm.text import count, duration
from farm.web.endpoint import API, file_url, log_url

_HERE = Path(__file__).parent
ASSETS = {file.name: file for file in (_HERE / "static").iterdir()} | {
    "report.css": html.TEMPLATES / "report.css"
}
_UNITS = ((86400, "day"), (3600, "hour"), (60, "minute"))


def draw(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


@cache
def _environment() -> Environment:
    made = html.environment(_HERE / "templates")
    made.filters.update(ago=_ago, since=lambda epoch: duration(max(time.time() - epoch, 0)))
    made.globals.update(API=API, asset=_asset, file_url=file_url, log_url=log_url)
    return made


@cache
def _asset(name: str) -> str:
    """Its address changes with its content, so that browsers may keep it."""
    return f"/static/{name}?v={hashlib.sha256(ASSETS[name].read_bytes()).hexdigest()[:10]}"


def _ago(epoch: float) -> str:
    seconds = time.time() - epoch
    for length, unit in _UNITS:
        if whole := int(abs(seconds) // length):
            span = count(whole, unit)
            return f"{span} ago" if seconds > 0 else f"in {span}"
    return "just now"
