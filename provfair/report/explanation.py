"""The report of `explain`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from provfair.core.text import count
from provfair.core.units import share
from provfair.evaluation.summary import short_names
from provfair.explanations.explain import Explanation
from provfair.explanations.funnel import Funnel, Step, Steps
from provfair.explanations.providers import ProviderExplanation
from provfair.metrics.disparity import unlabelled_exposure
from provfair.pages.explain import explanation_finding, items_table, slice_elements, totals_table
from provfair.pages.page import Cell, Line, PageTable, Verbatim, number
from provfair.report.document import (
    Bar,
    BarChart,
    BarGroup,
    Block,
    Document,
    Section,
    full_names,
    labels_of,
    listed,
)
from provfair.report.groups import (
    FUNNEL_STEPS,
    GROUPS_LISTED,
    ProviderShares,
    funnel_chart,
    provider_blocks,
)
from provfair.report.method import (
    NOT_A_DEBT,
    NOT_A_JUDGEMENT,
    Provenance,
    introduction,
    method_lines,
    note_caveats,
    unlabelled_caveat,
)

_STEPS: Mapping[str, str] = FUNNEL_STEPS | {
    "candidates": "Shortlisted",
    "plain": "Before re-ranking",
    "exposure": "Exposure",
}
_ITEM_HEADINGS = {"Candidate": "Times shortlisted", "Shown": "Times shown", "Position": "Mean position"}
_FUNNELS_CHARTED, _ITEMS_LISTED = 3, 30


def explanation_document(explanation: Explanation, provenance: Provenance) -> Document:
    context, provider = explanation.steps.system.context, explanation.provider
    compared = [steps for steps in (explanation.baseline_steps, explanation.steps) if steps]
    given, is_reranking = short_names(steps.system.name for steps in compared), compared[0].system.plain
    names = labels_of(given, is_reranking)
    attributes = list(dict.fromkeys(funnel.by for funnel in explanation.funnels))

    if provider is not None:
        title = f"Exposure of {provider.name or provider.id}"
        sections = list(_provider_sections(explanation, provider, list(names.values())))
    else:
        title = f"Where exposure is lost{f', by {listed(attributes)}' if attributes else ''}"
        sections = list(_funnel_sections(explanation, attributes))
        blocks = provider_blocks(list(_sides(compared, names)), len(compared) > 1, attributes)
        sections.append(Section("How providers share exposure", list(blocks)))
    facts = dict(zip(("Measured", "Compared with"), full_names(given, is_reranking)[::-1], strict=False))
    method = method_lines(context.attention, explanation.credit, context.run.traffic is not None)
    remedies = [
        block for each in explanation.remedies for block in (Line(each.purpose), Verbatim(each.command))
    ]
    stages = {steps.system.name: steps.run.stages for steps in compared}
    return Document(
        title=title,
        facts=provenance.facts | facts,
        outcome="explained",
        verdict=[element.text for element in explanation_finding(explanation, with_remedy=False)] or [title],
        caveats=list(_caveats(explanation)),
        introduction=introduction(
            explanation.k, {} if provider else {groups.by: target.title for groups, target in context.pairs}
        ),
        sections=[*sections, Section("How this was measured", method), provenance.inputs(stages)],
        appendix=[
            Section("What would change it", remedies),
            provenance.steps(stages),
            Section("Notes", [Line(note) for note in explanation.notes]),
        ],
    )


def _caveats(explanation: Explanation) -> Iterator[str]:
    steps = explanation.steps
    if explanation.provider is None:
        for totals in steps.totals["exposure"]:
            if totals.inputs.groups and (part := unlabelled_exposure(totals).value):
                yield unlabelled_caveat(totals.inputs.groups.by, part)
    if "interactions" not in steps.weights:
        yield "No past interactions were given, so the data's part cannot be told from the recommender's."
    yield from note_caveats(explanation.notes)
    yield NOT_A_JUDGEMENT if explanation.provider is None and explanation.funnels else NOT_A_DEBT


def _sides(compared: Sequence[Steps], names: Mapping[str, str]) -> Iterator[ProviderShares]:
    for steps in compared:
        if (providers := steps.run.catalog.providers) is not None:
            exposure = providers.totals(steps.shares("exposure"))
            yield ProviderShares(names[steps.system.name], steps.run.catalog, exposure)


def _funnel_sections(explanation: Explanation, attributes: Sequence[str]) -> Iterator[Section]:
    funnels = sorted(explanation.funnels, key=lambda funnel: (funnel is not explanation.focus, -funnel.harm))
    steps = list(explanation.overall.items)
    charted = [funnel for funnel in funnels if funnel is explanation.focus or funnel.is_short][
        :_FUNNELS_CHARTED
    ]
    blocks = [block for funnel in charted for block in _funnel_blocks(funnel, steps, funnel is funnels[0])]
    if blocks and "candidates" in steps:
        blocks.append(
            Line("An item is shortlisted when it is among those that a list is chosen from.", "faint")
        )
    yield Section("From the catalog to the recommendations", blocks)
    for by in attributes:
        of_attribute = [funnel for funnel in funnels if funnel.by == by]
        yield Section(f"Each group's share at each step, by {by}", list(_shares(of_attribute, steps)))
    if explanation.slices:
        headings = {step: _STEPS[step] for step in steps}
        yield Section(
            "Each slice's shares at each step", list(slice_elements(explanation, headings, GROUPS_LISTED))
        )


def _funnel_blocks(funnel: Funnel, steps: Sequence[Step], is_first: bool) -> Iterator[Block]:
    bars = [
        Bar(_STEPS[step], part, share(part), step != "exposure", funnel.target)
        for step, part in funnel.shares.items()
    ]
    name = f"{funnel.group} ({funnel.by})"
    yield funnel_chart(name, bars, is_first and "interactions" in steps)
    counts = {"Items": funnel.survivors.items, "Providers": funnel.survivors.providers}
    counts = {noun: left for noun, left in counts.items() if left}
    rows = [[Cell(_STEPS[step]), *(Cell(number(left[step])) for left in counts.values())] for step in steps]
    if is_first:
        yield PageTable([f"What is left of “{funnel.group}”", *counts], rows)


def _shares(funnels: Sequence[Funnel], steps: Sequence[Step]) -> Iterator[Block]:
    columns = {"Target": [funnel.target for funnel in funnels]}
    columns |= {_STEPS[step]: [funnel.shares.get(step, 0) for funnel in funnels] for step in steps}
    if "plain" not in steps and any(funnel.baseline is not None for funnel in funnels):
        columns["Earlier exposure"] = [funnel.baseline or 0 for funnel in funnels]
    if has_expected := all(funnel.expected is not None for funnel in funnels):
        columns["By popularity"] = [funnel.expected or 0 for funnel in funnels]
    rows = [
        [Cell(funnel.group), *(Cell(share(column[place])) for column in columns.values())]
        for place, funnel in enumerate(funnels[:GROUPS_LISTED])
    ]
    yield PageTable(["Group", *columns], rows)
    if has_expected:
        yield Line("“By popularity” is the exposure that equally popular items get on average.", "faint")
    if (rest := len(funnels) - len(rows)) > 0:
        yield Line(f"The table leaves out {count(rest, 'better-off group')}.", "faint")


def _provider_sections(
    explanation: Explanation, provider: ProviderExplanation, names: Sequence[str]
) -> Iterator[Section]:
    totals, items = totals_table(explanation, provider), items_table(provider, None)
    shares = {f"In “{names[0]}”": provider.baseline.exposure} if provider.baseline else {}
    now = f"In “{names[-1]}”"
    shares[now] = provider.now.exposure
    shares |= {} if provider.expected is None else {"Equally popular items": provider.expected}
    shares["An even share"] = 1 / provider.among
    bars = [Bar(label, part, share(part), label != now) for label, part in shares.items()]
    about = ", ".join(f"{by}: {label}" for by, label in provider.groups.items())
    caption = (
        f"An even share is what each of {count(provider.among, 'provider')} would get if all got the same."
    )
    chart = BarChart([BarGroup(provider.name or provider.id, about, bars)], "Share of exposure", caption)
    yield Section("What they received", [chart, replace(totals, headings=["", *names])])

    shown = [any(listing and listing.slots for listing in sides) for sides in provider.items.values()]
    rows = [row for row, is_shown in zip(items.rows, shown, strict=True) if is_shown] or list(items.rows)
    rows = rows[:_ITEMS_LISTED]
    headings = [_ITEM_HEADINGS.get(heading, heading) for heading in items.headings]
    blocks: list[Block] = [replace(items, headings=headings, rows=rows)]
    if provider.baseline:
        blocks.insert(0, Line(f"Each arrow goes from “{names[0]}” to “{names[-1]}”."))
    if (rest := len(items.rows) - len(rows)) > 0:
        kind = "less shown item" if sum(shown) > len(rows) else "never shown item"
        blocks.append(Line(f"The table leaves out {count(rest, kind)}.", "faint"))
    yield Section("Their items", blocks)
