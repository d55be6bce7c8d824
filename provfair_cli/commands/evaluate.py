from collections.abc import Sequence
from itertools import takewhile
from typing import Annotated, Any

import provfair
from provfair.core.options import Option, PathText
from provfair.data.run import Stage
from provfair.evaluation.findings import Priority, costs
from provfair.evaluation.summary import summarize
from provfair.pages import verdict
from provfair.pages.evaluation import evaluation_page, evaluation_records
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import command
from provfair_cli.common.output import (
    AllOption,
    FormatOption,
    OutputOption,
    emit,
    format_of,
    is_brief,
    reporting,
)
from provfair_cli.common.process import GATE_FAILED
from provfair_cli.common.streams import Paths, checked_sources, is_file

COMMON = (
    "providers",
    "by",
    "target",
    "k",
    "baseline",
    "test",
    "max_delta_e",
    "require",
    "slice",
    "over",
    "report",
    "format",
    "all",
)
EXAMPLES = {
    "Fail when a gender's exposure is more than a point from its catalog share": (
        "provfair evaluate lists.csv --providers providers.csv --by gender \\\n  --max-delta-e 0.01"
    ),
    "Compare with the lists in production, and write a report": (
        "provfair evaluate new.csv --baseline old.csv --providers providers.csv \\\n"
        "  --test test.csv --require 'ndcg>=0.98*baseline' --report report.html"
    ),
    "Find the market and the day on which a log went wrong": (
        "provfair evaluate log.parquet --providers providers.csv \\\n"
        "  --slice market --over day --max-delta-e 0.03"
    ),
}


@command(provfair.evaluate, argument="[RUN|LISTS]...", examples=EXAMPLES, common=COMMON)
def evaluate(
    messages: Messages,
    paths: Paths,
    format: FormatOption = None,
    output: OutputOption = None,
    all: AllOption = False,
    report: Annotated[
        PathText | None,
        Option("Also write one HTML page for a reader who is not an engineer.", section="Output"),
    ] = None,
    **options: Any,
) -> int:
    """Measure how each RUN or table of LISTS shares exposure among groups, and how accurate it is. With a
    rule, it is a gate: exit status 1 when one fails, and 2 when one cannot be measured."""
    sources = checked_sources(paths or [None], options, output, report)
    format = format_of(format, output)
    with reporting(report, paths, options, messages) as save_report, messages.progress() as progress:
        evaluation = provfair.evaluate(*sources, progress=progress, **options)
    read = [stage for stages in evaluation.stages.values() for stage in _just_read(stages)]
    messages.tell(
        (line for stage in read for line in stage.brief), (line for stage in read for line in stage.summary)
    )
    messages.note_examples(note for stage in read for note in stage.notes)

    save_report(evaluation)
    if is_brief(format, output, all):
        from provfair_cli.render.terminal import brief_page

        messages.follow(paths, (stage for stages in evaluation.stages.values() for stage in stages))
        page = brief_page(evaluation, messages.room)
    else:
        page = evaluation_page(evaluation, verdict_first=format == "markdown")
    emit(format, output, page, evaluation.to_dict(), evaluation_records(evaluation))
    summary = summarize(evaluation)
    if format == "csv":
        for note in summary.notes():
            messages.note(note)
    if evaluation.gate is None:
        return 0
    # The log should say why a build failed, even when the metrics went to a file or a pipe.
    if format != "table" or is_file(output):
        warnings = list(verdict.unprotected(evaluation))
        say = messages.say if evaluation.passed and not warnings else messages.say_always
        say(verdict.headline(summary), "green" if evaluation.passed else "red")
        for line in (*warnings, *verdict.reversals(summary), *verdict.slice_outcome(summary)):
            say(line, "yellow")
        for check in verdict.shown_checks(summary):
            if not check.passed:
                say(verdict.failure(summary, check), "red")
        for finding in (summary.findings_of(Priority.EXPOSURE)[0], *costs(summary)):
            say(finding.text)
    return 0 if evaluation.passed else GATE_FAILED


def _just_read(stages: Sequence[Stage]) -> list[Stage]:
    """The stages at the end that read tables. The earlier ones have printed their summaries."""
    return list(takewhile(lambda stage: stage.is_reading, reversed(stages)))[::-1]
