"""What the app gives out: the files that it can save, and the shell command for the results on screen."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from rich.cells import cell_len

import provfair
from provfair.core.errors import OptionError
from provfair.core.options import parameters
from provfair.data import run_file
from provfair.data.run import Stage
from provfair.evaluation.evaluation import Evaluation
from provfair.explanations.explain import Explanation, explain
from provfair.files.atomic import atomic_write
from provfair.io.tables.options import TABLE_ENDINGS, write_table
from provfair.pages.evaluation import evaluation_records
from provfair.pipeline.plan import STAGES, declared_options, stage_commands
from provfair.report import report_html
from provfair.report.method import Provenance
from provfair_cli.common.output import spreadsheet
from provfair_cli.common.streams import ending_of
from provfair_cli.tui.plan import EditablePlan, PlanOutcome
from provfair_cli.tui.view import Explained

_BEFORE = "\0"  # stands for the file of the lists before, since no word can hold it
_INDENT, _PIPE, _CONTINUED = " " * 6, "  | ", " \\"
_FILE_WIDTH = 100

_HTML, _CSV = (".html", ".htm"), (".csv",)


@dataclass(frozen=True)
class Script:
    """Pipelines of commands, each as its words. With two, the first writes the lists before."""

    pipelines: Sequence[Sequence[Sequence[str]]]

    @classmethod
    def of(cls, plan: EditablePlan, other_model: EditablePlan | None, suffix: Sequence[str] = ()) -> "Script":
        *steps, measure = plan.steps()
        options, pipelines = dict(plan.measuring_beside(other_model)), []
        if other_model is not None:
            earlier = other_model.steps()[:-1]
            if not earlier and "rerank" in plan.stored:  # as a baseline, the file would give its final lists
                earlier = [Stage("train", other_model["train"])]
            if earlier:
                pipelines.append(earlier)
            options["baseline"] = _BEFORE if earlier else plan.path
        pipelines.append([*steps, replace(measure, options=options)])
        return cls(
            [[[*shlex.split(line), *suffix] for line in stage_commands(p, plan.path)] for p in pipelines]
        )

    def explaining(self, provider: str) -> "Script":
        """With `explain` in place of `evaluate`, and without the options that only `evaluate` has."""
        *pipelines, (*commands, last) = self.pipelines
        dropped = {p.flag for p in declared_options("evaluate")} - {p.flag for p in parameters(explain)}
        chunks = [
            chunk
            for chunk in _chunks(last[2:])
            if chunk[0].replace("--no-", "--").partition("=")[0] not in dropped
        ]
        words = ["provfair", "explain", *chain(*chunks), f"--provider={provider}"]
        return Script([*pipelines, [*commands, words]])

    def text(self, width: int | None = None) -> str:
        """Lines break between options. Given a `width`, a word that is longer than a line is broken too."""
        pipelines = [
            f"{_CONTINUED}\n".join(
                _command(words, _PIPE if place else "", width) for place, words in enumerate(commands)
            )
            for commands in self.pipelines
        ]
        if len(pipelines) > 1:
            pipelines[0] = f'before=$(mktemp)\n{pipelines[0]}{_CONTINUED}\n  > "$before"'
        return "\n".join(pipelines)


def _command(words: Sequence[str], lead: str, width: int | None) -> str:
    room = (width or _FILE_WIDTH) - len(_CONTINUED)
    text = lead + " ".join(words[:2])
    for chunk in _chunks(words[2:]):
        is_short = cell_len(_INDENT + " ".join(map(_quoted, chunk))) <= room
        for part in [chunk] if is_short else ([word] for word in chunk):
            joined = " ".join(map(_quoted, part))
            if cell_len(f"{text.rpartition(chr(10))[2]} {joined}") <= room:
                text += f" {joined}"
            else:
                pieces = [joined] if is_short or width is None else _pieces(part[0], room - len(_INDENT))
                text += f"{_CONTINUED}\n{_INDENT}" + "\\\n".join(pieces)
    return text


def _chunks(words: Sequence[str]) -> list[list[str]]:
    """Each option with its value."""
    chunks: list[list[str]] = []
    for word in words:
        if word.startswith("-") or not chunks:
            chunks.append([])
        chunks[-1].append(word)
    return chunks


def _pieces(word: str, room: int) -> Iterator[str]:
    """Each is quoted by itself, and the shell joins them again."""
    piece = ""
    for letter in word:
        if piece and cell_len(_quoted(piece + letter)) > room:
            yield _quoted(piece)
            piece = ""
        piece += letter
    yield _quoted(piece)


def _quoted(word: str) -> str:
    return '"$before"' if word == _BEFORE else shlex.quote(word)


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
