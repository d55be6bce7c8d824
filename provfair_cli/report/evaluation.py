"""The report of `evaluate`."""

from collections.abc import Iterator, Mapping, Sequence

from provfair.core.errors import OptionError
from provfair.core.text import count
from provfair.data.attention import Attention
from provfair.data.groups import NO_GROUPS
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.findings import Priority, headed
from provfair.evaluation.result import Result
from provfair.evaluation.summary import Summary, summarize
from provfair.evaluation.systems import BEFORE
from provfair.metrics.registry import METRICS
from provfair_cli.render.page import Line
from provfair_cli.report.caveats import evaluation_caveats
from provfair_cli.report.document import Block, Document, Entries, Entry, Section
from provfair_cli.report.figures import all_figures, key_figures
from provfair_cli.report.groups import funnel_blocks, group_blocks
from provfair_cli.report.method import introduction, method_lines
from provfair_cli.report.provenance import Provenance
from provfair_cli.report.providers import ProviderShares, provider_blocks
from provfair_cli.report.rules import broken_rules, rule_blocks
from provfair_cli.report.trend import log_blocks, widest_shifts
from provfair_cli.report.words import full_names, labels_of, listed


def evaluation_document(evaluation: Evaluation, provenance: Provenance) -> Document:
    if not evaluation.by and evaluation.results[-1].provider_exposure is None:
        raise OptionError(f"--report has no exposure to show. {NO_GROUPS}")
    summary, results = summarize(evaluation), evaluation.results
    is_reranking = results[0].name == BEFORE and any(
        stage.scores for stage in evaluation.stages.get(BEFORE, ())
    )
    names = labels_of(summary.names, is_reranking)
    attention = Attention.of(evaluation.attention)
    by = listed(scope.by for scope in evaluation.scopes)
    return Document(
        title=f"Exposure of providers{f' by {by}' if by else ''}",
        facts=provenance.facts | _measured(evaluation, full_names(summary.names, is_reranking)),
        outcome="measured" if evaluation.gate is None else "passed" if evaluation.passed else "failed",
        verdict=_verdict(summary, names),
        caveats=list(evaluation_caveats(summary)),
        introduction=introduction(evaluation.k, {scope.by: scope.target for scope in evaluation.scopes}),
        sections=[
            *_sections(summary, names),
            Section(
                "How this was measured", method_lines(attention, evaluation.credit, evaluation.has_traffic)
            ),
            provenance.inputs(evaluation.stages),
        ],
        appendix=[
            provenance.steps(evaluation.stages),
            Section("Notes", [Line(note) for note in summary.notes()]),
            Section("Every metric", [*all_figures(summary, names), *_glossary(results[-1])]),
        ],
    )


def _verdict(summary: Summary, names: Mapping[str, str]) -> list[str]:
    """A headline of one sentence, and then paragraphs."""
    headline, *paragraphs = headed(summary.findings_of(Priority.GATE, Priority.ASIDE))
    return [headline, *broken_rules(summary, names), *paragraphs, *widest_shifts(summary)]


def _sections(summary: Summary, names: Mapping[str, str]) -> Iterator[Section]:
    evaluation, attributes = summary.evaluation, summary.attributes
    yield Section("The rules", list(rule_blocks(summary, names)))
    for result in evaluation.inputs:
        if rows := summary.slices.get(result.name):
            title = "Over time"
            if any(row.slice for row in rows):
                title = "Where, and since when" if evaluation.over else "Where"
            title += f", in “{names[result.name]}”" if len(names) > 1 else ""
            yield Section(title, list(log_blocks(summary, result)))
    funnels: list[Block] = []
    for attribute in attributes:
        groups = summary.groups[attribute.by]
        yield Section(
            f"What each group received, by {attribute.by}", list(group_blocks(attribute, groups, names))
        )
        funnels += funnel_blocks(attribute, groups[0], names)
    yield Section("From the catalog to the recommendations", funnels)
    sides = [
        ProviderShares(names[result.name], result.catalog, result.provider_exposure)
        for result in evaluation.results
        if result.provider_exposure is not None
    ]
    blocks = provider_blocks(sides, evaluation.has_baseline, list(summary.groups))
    yield Section("How providers share exposure", list(blocks))
    title = "What changed, and what it cost" if evaluation.has_baseline else "Key figures"
    yield Section(title, list(key_figures(summary, names)))


def _measured(evaluation: Evaluation, names: Sequence[str]) -> dict[str, str]:
    def described(result: Result, name: str) -> str:
        size = count(result.lists, "impression" if result.by_row else "list")
        if result.interval_unit == "user" and result.users not in (None, result.lists):
            size += f" shown to {count(result.users or 0, 'user')}"
        return f"{name} ({size})"

    texts = list(map(described, evaluation.results, names))
    compared = {"Compared with": texts.pop(0)} if evaluation.baseline else {}
    return {"Measured": listed(texts)} | compared


def _glossary(result: Result) -> Iterator[Block]:
    measured = {name: metric for name, metric in METRICS.items() if result.metrics[name] is not None}
    yield Entries(
        [Entry("", f"{metric.label} ({name}): {metric.meaning}.") for name, metric in measured.items()]
    )
