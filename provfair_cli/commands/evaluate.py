import os
from dataclasses import dataclass
from typing import Annotated, Any

import click

import provfair
from provfair.core.errors import OptionError
from provfair.core.options import Option
from provfair.data.groups import NO_GROUPS
from provfair.evaluation.evaluation import Evaluation
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import command
from provfair_cli.common.process import GATE_FAILED
from provfair_cli.common.result_output import Format, ResultOutput, emit, format_of
from provfair_cli.common.streams import check_outputs, is_file, sources_of, write_text
from provfair_cli.render import verdict
from provfair_cli.render.evaluation import evaluation_page, evaluation_records, notes_of

EXAMPLES = {
    "Fail when a gender's exposure is more than a point from its catalog share": (
        "provfair evaluate lists.csv --providers providers.csv --by gender \\\n  --max-delta-e 0.01"
    ),
    "Compare with the lists in production, and write a report": (
        "provfair evaluate new.csv --baseline old.csv --providers providers.csv \\\n"
        "  --test test.csv --require 'ndcg>=0.98*baseline' --report report.html"
    ),
}


@dataclass(frozen=True)
class _ReportOption:
    report: Annotated[
        str | os.PathLike[str] | None,
        Option("Also write one HTML page for a reader who is not an engineer.", section="Output"),
    ] = None


@command(provfair.evaluate, ResultOutput, _ReportOption, examples=EXAMPLES)
@click.argument("inputs", metavar="[RUN|LISTS]...", type=click.Path(readable=False), nargs=-1)
def evaluate(
    messages: Messages,
    inputs: tuple[str, ...],
    output: str | None = None,
    format: Format | None = None,
    report: str | None = None,
    **options: Any,
) -> int:
    """Measure how each RUN or table of LISTS shares exposure among groups, and how accurate it is. With a
    rule, it is a gate: exit status 1 when one fails, and 2 when one cannot be measured."""
    sources = sources_of(inputs or [None], options)
    check_outputs([output, report], sources, options)
    format = format_of(format, output)
    with messages.progress() as progress:
        evaluation = provfair.evaluate(*sources, progress=progress, **options)
    readings = (stages[-1] for stages in evaluation.stages.values() if stages[-1].is_reading)
    for line in dict.fromkeys(line for stage in readings for line in stage.summary):
        messages.say(line)

    if report is not None:
        if not evaluation.by:
            raise OptionError(f"--report has no exposure to show. {NO_GROUPS}")
        from provfair_cli.report import report_html

        write_text(report_html(evaluation), report)
        messages.say(f"Saved the report as {report}.")
    page = evaluation_page(evaluation, verdict_first=format == "markdown")
    emit(format, output, page, evaluation.to_dict(), evaluation_records(evaluation))
    if format == "csv":
        for note in notes_of(evaluation.results):
            messages.note(note)
    if evaluation.gate is None:
        return 0
    if format != "table" or is_file(output):
        _say_verdict(messages, evaluation)
    return 0 if evaluation.passed else GATE_FAILED


def _say_verdict(messages: Messages, evaluation: Evaluation) -> None:
    """The log should say why a build failed, even when the metrics went to a file or a pipe."""
    warnings = list(verdict.unprotected(evaluation))
    say = messages.say if evaluation.passed and not warnings else messages.say_always
    say(verdict.headline(evaluation), "green" if evaluation.passed else "red")
    for line in warnings:
        say(line, "yellow")
    for line in verdict.failures(evaluation):
        say(line, "red")
