"""The files that the app can save."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import provfair
from provfair.core.errors import OptionError
from provfair.data import run_file
from provfair.evaluation.evaluation import Evaluation
from provfair.explanations.result import Explanation
from provfair.files.atomic import atomic_write
from provfair.io.tables.write import TABLE_ENDINGS, write_table
from provfair.pipeline.stages import STAGES
from provfair_cli.common.result_output import spreadsheet
from provfair_cli.common.streams import ending_of
from provfair_cli.render.records import evaluation_records
from provfair_cli.report import report_html
from provfair_cli.report.provenance import Provenance
from provfair_cli.tui.state.command import Script
from provfair_cli.tui.state.explanation import Explained
from provfair_cli.tui.state.outcome import PlanOutcome

_HTML, _CSV = (".html", ".htm"), (".csv",)


@dataclass(frozen=True)
class Output:
    """One kind of file.

    Attributes:
        file: its usual name.
        keeps_work: whether the work is safe once it is saved.
        then: what to do with it next, with {} for its path.
    """

    name: str
    about: str
    file: str
    endings: tuple[str, ...]
    write: Callable[[str], None]
    keeps_work: bool = False
    then: str = ""


def outputs_of(outcome: PlanOutcome, command: Script) -> list[Output]:
    def of(write: Callable[[PlanOutcome, str], None]) -> Callable[[str], None]:
        return partial(write, outcome)

    made = [
        Output("lists", "user, item, rank and score", "lists.csv", tuple(TABLE_ENDINGS), of(_lists)),
        Output(
            "policy",
            "holds these constraints on live traffic",
            "policy.json",
            (".json",),
            of(_policy),
            then="Serve it with: provfair apply {} requests.csv",
        ),
        Output("run", "everything so far, to open again or pipe on", "run.npz", (".npz",), of(_run)),
    ]
    outputs = [] if outcome.plan.is_audit else [replace(output, keeps_work=True) for output in made]
    report = partial(_report, outcome.evaluation, outcome.plan.files, command.text())
    slices = " and each slice" if outcome.result.slices else ""
    outputs += [
        Output("report", "one page for a reader who is not an engineer", "report.html", _HTML, report),
        Output("metrics", f"a row for each set of lists{slices}", "metrics.csv", _CSV, of(_metrics)),
    ]
    if outcome.run.catalog.providers is not None:
        about = "a row for each provider, with their exposure"
        outputs.append(Output("providers", about, "exposure.csv", _CSV, of(_providers)))
    script = partial(_text, f"{command.text()}\n", errors="surrogateescape")
    about = "the shell pipeline that makes these results again"
    return [*outputs, Output("command", about, "pipeline.sh", (".sh", ".txt"), script)]


def provider_outputs(explanation: Explanation, files: Sequence[str], command: Script) -> list[Output]:
    page = partial(_report, explanation, files, command.text())
    items = partial(_records, explanation.records())
    return [
        Output("page", "this answer, to send to the provider", "provider.html", _HTML, page),
        Output("items", "a row for each of their items", "provider.csv", _CSV, items),
    ]


def _lists(outcome: PlanOutcome, path: str) -> None:
    lists = provfair.export(outcome.run, k=None if outcome.run.lists else outcome.evaluation.k)
    with atomic_write(path) as file:
        write_table([lists], file, TABLE_ENDINGS[ending_of(path)])


def _policy(outcome: PlanOutcome, path: str) -> None:
    """A run does not keep its prices, so they are solved again."""
    if "rerank" not in outcome.plan:
        raise OptionError("A policy serves a re-ranking, and these lists have none. Move the dial first.")
    STAGES["rerank"](outcome.run.before("rerank"), save_policy=path, **outcome.plan["rerank"])


def _run(outcome: PlanOutcome, path: str) -> None:
    run_file.save(outcome.run, path)


def _report(result: Evaluation | Explanation, files: Sequence[str], command: str, path: str) -> None:
    _text(report_html(result, Provenance.of_files(files, command)), path)


def _metrics(outcome: PlanOutcome, path: str) -> None:
    _records(evaluation_records(outcome.evaluation), path)


def _providers(outcome: PlanOutcome, path: str) -> None:
    _records(Explained.of(outcome).after.providers(), path)


def _records(records: Sequence[dict[str, Any]], path: str) -> None:
    _text(spreadsheet(records), path)


def _text(text: str, path: str, errors: str = "backslashreplace") -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors=errors))
