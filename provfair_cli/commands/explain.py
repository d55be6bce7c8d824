from typing import Annotated, Any

import provfair
from provfair.core.options import Option, PathText
from provfair.pages.explain import brief_explanation_pages, explanation_page
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import command
from provfair_cli.common.output import (
    AllOption,
    FormatOption,
    OutputOption,
    config_suffix,
    emit,
    format_of,
    is_brief,
    reporting,
)
from provfair_cli.common.streams import Paths, checked_sources

COMMON = ("providers", "by", "train", "provider", "baseline", "report", "format", "all")
EXAMPLES = {
    "Where does each group lose its share, and what would fix it?": "provfair explain trained.npz",
    "Explain why one provider's exposure fell": (
        "provfair explain new.csv --baseline old.csv --providers providers.csv \\\n  --provider 'Jane Austen'"
    ),
    "Write a row for each provider": "provfair explain lists.csv --providers providers.csv -o exposure.csv",
}


@command(provfair.explain, argument="[RUN|LISTS]", examples=EXAMPLES, common=COMMON)
def explain(
    messages: Messages,
    paths: Paths,
    format: FormatOption = None,
    output: OutputOption = None,
    all: AllOption = False,
    report: Annotated[PathText | None, Option("Also write it as one HTML page.", section="Output")] = None,
    **options: Any,
) -> None:
    """Follow each group of a RUN, or of a table of LISTS or scores, from the catalog to its exposure, and
    name the command that fits the cause of the gap. As CSV, it has a row for each provider."""
    (source,) = checked_sources(paths, options, output, report)
    format = format_of(format, output)
    with reporting(report, paths, options, messages) as save_report, messages.progress() as progress:
        result = provfair.explain(source, progress=progress, command_suffix=config_suffix(), **options)
    messages.tell(result.brief, result.summary)
    messages.note_examples(result.reading_notes)

    save_report(result)
    if is_brief(format, output, all):
        from provfair_cli.render.terminal import fitted

        page = fitted(brief_explanation_pages(result), messages.room)
    else:
        page = explanation_page(result, format == "markdown")
    emit(format, output, page, result.to_dict(), result.records() if format == "csv" else ())
    if format == "csv":
        for note in result.notes:
            messages.note(note)
