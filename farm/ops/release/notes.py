"""The release notes: where it runs, what is unproven, and how to check a download."""

from collections.abc import Iterator, Sequence

from farm.report.markdown import runs_on_markdown
from farm.report.model import Report
from farm.text import size


def release_notes(report: Report, opening: str, added: Sequence[str]) -> str:
    return "\n\n".join(filter(None, _blocks(report, opening, added))) + "\n"


def _blocks(report: Report, opening: str, added: Sequence[str]) -> Iterator[str]:
    yield opening.strip()
    if table := runs_on_markdown(report):
        yield from ("## Runs on", table)
    gaps = [
        f"- `{target.name}`: `` {' '.join(gap.message.replace('`', '').split())} ``"
        for target in report.targets
        for gap in target.unproven
    ]
    if gaps:
        yield from ("## Not proven", "\n".join(gaps))
    rows = (f"| `{a.name}` | {size(a.bytes)} | `{a.sha256}` |" for a in report.artifacts)
    yield "## Files"
    yield "\n".join(["| Archive | Size | SHA-256 |", "|---|---|---|", *rows])
    if added:
        yield f"Built elsewhere, and not tested here: {', '.join(f'`{name}`' for name in added)}."
    yield "Check a download with `sha256sum --check --ignore-missing SHA256SUMS`."
    if report.source.commit:
        edits = ", with edits that are in no commit" if report.source.dirty else ""
        yield f"Built from commit {report.source.commit}{edits}."
