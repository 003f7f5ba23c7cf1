"""What users of the last release would lose."""

import re
from collections.abc import Iterator

from farm.audit.catalogue import finding
from farm.audit.inspection import Inspection
from farm.audit.runs_on import WORST_FIRST
from farm.audit.tables import SUPPORT_WORDS
from farm.cuda.versions import is_newer
from farm.jobs.outcome import Finding
from farm.text import size, some_of

_FLOORS = {"driver": "driver", "glibc": "glibc", "glibcxx": "GLIBCXX", "cxxabi": "CXXABI"}
_GROWTH = 1.2
_LEAST_GROWTH = 1 << 20


def check_changes(old: Inspection, new: Inspection) -> Iterator[Finding]:
    since = f"in {old.name}"
    for gpu in old.runs_on.gpus:
        now = new.runs_on.support(gpu.arch)
        if WORST_FIRST.index(now) < WORST_FIRST.index(gpu.support) and not gpu.needs_cpu:
            products = f" ({', '.join(gpu.products)})" if gpu.products else ""
            was, now_text = SUPPORT_WORDS[gpu.support], SUPPORT_WORDS[now]
            yield finding("arch-lost", "", f"{gpu.arch}{products}: {was} {since}, now {now_text}")
    for field, label in _FLOORS.items():
        before, after = getattr(old.runs_on, field), getattr(new.runs_on, field)
        if is_newer(after, before):
            yield finding(
                "floor-raised", "", f"the oldest {label} is {after}; it was {before} {since}"
            )
    for name in new.runs_on.libraries:
        if name not in old.runs_on.libraries:
            path = next((file.path for file in new.files if name in file.needs), "")
            yield finding("library-added", path, f"needs {name}, which was not needed {since}")
    kept = {_versionless(path) for path in new.members}
    if gone := [path for path in old.members if _versionless(path) not in kept]:
        yield finding("file-gone", "", f"{some_of(gone, 10)}: {since}, and now gone")
    if new.bytes > max(old.bytes * _GROWTH, old.bytes + _LEAST_GROWTH):
        message = f"grew from {size(old.bytes)} {since} to {size(new.bytes)}"
        yield finding("size-grown", "", message)


def _versionless(path: str) -> str:
    """libfoo.so.1.2 has not gone when libfoo.so.1.3 is there."""
    return re.sub(
        r"\d+(\.\d+)+[^/]*?(?=\.dist-info|\.data)|\d+(\.\d+)+|(?<=-)[0-9a-f]{8}\b", "", path
    )
