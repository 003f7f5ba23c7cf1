import json
import re
from xml.etree import ElementTree

import pytest

from farm.jobs.outcome import Finding
from farm.pipeline.facts import BuildFacts, ShardFacts, ToolchainFacts
from farm.report.files import render
from farm.report.markdown import append_step_summary, runs_on_markdown
from farm.report.terminal import print_summary

HOSTILE = "<script>alert(1)</script> | ``` [x](y) \x1b[2J\x00"


@pytest.fixture
def report(run):
    toolchain = ToolchainFacts(toolkit="13.0.88", origin="image", image="sha256:beef")
    findings = (
        Finding(
            rule="runpath", severity="note", path="a", message="m", fix="", waived="on purpose"
        ),
        Finding(rule="arch-lost", severity="warning", path="", message="sm_75 is gone", fix=""),
    )
    run.job(
        "kernels/slow", facts=ShardFacts(source="slow.cu", arch="90a"), cache_note="a.h changed"
    )
    run.job("kernels/old", facts=ShardFacts(source="old.cu", arch="80"), cached=True).kernels()
    run.job("build/a", facts=BuildFacts(toolchain=toolchain, compiles=4, compile_hits=3))
    run.package(findings=findings, compared_with="saxpy 1.3.0")
    run.smoke(
        "failed",
        emulator="qemu-x86_64 7.2",
        reason='starts by absolute path, but not as ./saxpy\non clean-1: cannot open "tuple"',
        cause="the program finds its folder from argv[0]",
        fix="read /proc/self/exe",
        log="starting\nerror: header not found\n",
    )
    return run.smoke("not-run", gpu="H100", reason="no node has a GPU").finish()


@pytest.mark.parametrize("form", ["html", "md"])
def test_a_view_has_every_part_with_the_verdict_first(report, form):
    text = render(report, form).rpartition("<main>")[2]
    parts = [
        *("failed", "not as ./saxpy", "finds its folder", "/proc/self/exe"),
        *("farm shell 1 smoke/linux-x86_64/saxpy/version", "error: header not found"),
        *("no node has a GPU", "on purpose", report.withheld[0].sha256, "H100", "Debian 12"),
        *("emulated by qemu", "k.fatbin", "saxpy 1.3.0", "13.0.88", "sha256:beef"),
        *("a.h changed", "75%", "Critical path", "slow.cu", "Time per arch"),
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    assert "c0ffee12" in text
    assert "old.cu" not in text


def test_the_html_needs_no_other_file(report):
    page = render(report, "html")
    assert set(re.findall(r'(?:href|src)="(.)', page)) == {"#"}
    assert "url(" not in page
    assert "Jobs on node-1" in page


def test_backticks_in_advice_become_code(run):
    report = run.job("build/a", "failed", fix="include `<tuple>`").report()
    assert "include <code>&lt;tuple&gt;</code>" in render(report, "html")
    assert "include `<tuple>`" in render(report, "md")


def test_the_json_has_the_promised_fields(report):
    data = json.loads(render(report, "json"))
    assert (data["schema"], data["run"], data["verdict"]) == (1, 1, "failed")
    for job in data["jobs"]:
        assert {"id", "stage", "target", "node", "state", "cached", "seconds", "log"} <= set(job)
    assert {"rule", "severity", "target", "path", "message", "fix"} <= set(data["findings"][0])
    tested, not_run = data["jobs"][-2:]
    assert [(each["mode"], each["state"]) for each in tested["launches"]][:2] == [
        ("absolute", "passed"),
        ("relative", "failed"),
    ]
    assert (not_run["launches"], not_run["reason"]) == ([], "no node has a GPU")


def test_junit_counts_failures_and_skips(report):
    root = ElementTree.fromstring(render(report, "junit"))
    assert [root.get(name) for name in ("tests", "failures", "skipped")] == ["8", "1", "1"]
    assert "likely cause" in root.find(".//failure").text


def test_the_summary_says_what_happened_where_and_what_to_do(report, capsys):
    print_summary(report)
    shown = capsys.readouterr()
    assert shown.out == ""
    assert (
        "error: starts by absolute path, but not as ./saxpy\n"
        '  on clean-1: cannot open "tuple"\n'
        "  likely cause: the program finds its folder from argv[0]\n"
        "  fix: read /proc/self/exe\n"
        "  try it: farm shell 1 smoke/linux-x86_64/saxpy/version\n"
    ) in shown.err
    assert shown.err.splitlines()[-1].startswith("failed:")


def test_the_summary_keeps_the_indented_lines_of_an_error(run, capsys):
    log = (
        "-- Detecting\nCMake Error at CMakeLists.txt:9 (message):\n  MODEL is not set\n\n-- Done\n"
    )
    print_summary(run.job("build/a", "failed", log=log).report())
    shown = capsys.readouterr().err
    assert "(message):\n      MODEL is not set\n  try it:" in shown
    assert "Detecting" not in shown


def test_text_from_a_build_stays_text(run, capsys):
    finding = Finding(rule="r", severity="error", path=HOSTILE, message=HOSTILE, fix=HOSTILE)
    run.job("build/$(x)", "failed", reason=HOSTILE, cause=HOSTILE, log=HOSTILE, findings=(finding,))
    report = run.finish()
    assert "<script" not in render(report, "html")
    assert "<script>" in ElementTree.fromstring(render(report, "junit")).find(".//failure").text
    markdown = render(report, "md")
    (row,) = (line for line in markdown.splitlines() if line.startswith("| ✗ error"))
    assert len(re.findall(r"(?<!\\)\|", row)) == 5
    assert "````text\n<script>" in markdown
    assert not re.search(r"(?<!\\)(<script|\[x\])", re.sub(r"(?s)````.*?````", "", markdown))
    print_summary(report)
    shown = capsys.readouterr().err
    assert "farm shell 1 'build/$(x)'" in shown
    assert "\x00" not in shown


def test_release_notes_get_the_runs_on_table(report):
    assert runs_on_markdown(report, report.withheld[0].name).splitlines()[2:5] == [
        "| `≤ 75` | T4 and older | no |",
        "| `90` | H100 | ✓ native code |",
        "| `121` | GB10 | no: aarch64 only |",
    ]
    assert runs_on_markdown(report, "another.zip") == ""


def test_the_step_summary_is_appended(report, tmp_path, monkeypatch):
    summary = tmp_path / "summary"
    summary.write_text("earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    append_step_summary(report)
    assert summary.read_text().startswith("earlier\n# ✗ failed: saxpy 1.4.0\n")
