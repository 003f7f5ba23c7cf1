"""The last words of every command that drives a run."""

import click

from farm.report.files import render
from farm.report.markdown import append_step_summary
from farm.report.model import Report, exit_code
from farm.report.terminal import print_summary


def conclude(report: Report, *, as_json: bool, strict: bool) -> int:
    print_summary(report, err=as_json)
    append_step_summary(report)
    if as_json:
        click.echo(render(report, "json").rstrip())
    return exit_code(report.verdict, strict)
