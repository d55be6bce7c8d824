"""An explanation as a page: each group's funnel, the cause of the gap, and the commands that fit it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from provfair.core.text import count
from provfair.explanations.funnel import Funnel, Survivors
from provfair.explanations.result import Explanation
from provfair.explanations.steps import Step
from provfair_cli.render.explain_provider import points, provider_elements
from provfair_cli.render.page import (
    SCREEN_LINES,
    Cell,
    Element,
    Heading,
    Line,
    Page,
    PageTable,
    Verbatim,
    number,
)
from provfair_cli.render.units import POINTS, in_words, share

_BRIEF_ROWS = range(15, 4, -1)
_LARGE_PART = 0.05
_HEADINGS: Mapping[Step, str] = {
    "catalog": "Catalog",
    "interactions": "Interactions",
    "candidates": "Candidates",
    "plain": "Plain",
    "exposure": "Exposure",
}
_CAUSES: Mapping[Step, str] = {
    "catalog": "The target is above its share of the catalog",
    "interactions": "Most is lost in the training data",
    "candidates": "Most is lost in choosing candidates",
    "plain": "Most is lost in ranking",
    "exposure": "Most is lost in ranking",
}


def explanation_page(
    explanation: Explanation, verdict_first: bool = False, brief: bool = False, room: int = SCREEN_LINES
) -> Page:
    """A `brief` page leaves out the rows that matter least, to fit in `room` lines."""
    if not brief:
        return _page(explanation, verdict_first, None)
    from provfair_cli.render.terminal import fitted

    return fitted((_page(explanation, verdict_first, n_rows) for n_rows in _BRIEF_ROWS), room)


def _page(explanation: Explanation, verdict_first: bool, most_rows: int | None) -> Page:
    if explanation.provider is not None:
        body, finding = provider_elements(explanation, explanation.provider, most_rows and most_rows - 3)
    else:
        body, finding = list(_funnel_elements(explanation, most_rows)), list(_finding(explanation))
    notes = [Line(note, "faint") for note in explanation.notes]
    remedies = [
        own for each in explanation.remedies for own in (Line(each.purpose, "strong"), Verbatim(each.command))
    ]
    return [*finding, *body, *notes, *remedies] if verdict_first else [*body, *notes, *finding, *remedies]


def _funnel_elements(explanation: Explanation, most_rows: int | None) -> Iterator[Element]:
    funnels, steps = explanation.funnels, list(explanation.overall.items)
    attributes = list(dict.fromkeys(funnel.by for funnel in funnels))
    scope = f", by {' and '.join(attributes)}" if attributes else ""
    yield Heading(f"From the catalog to the top {explanation.k}{scope}")

    shown, detailed = _fitting(explanation, most_rows) if most_rows else (funnels, funnels)
    has_target = any(abs(own.target - own.shares.get("catalog", -1)) > 1e-9 for own in funnels)
    has_baseline = explanation.baseline_steps is not None and not explanation.baseline_steps.system.plain
    has_baseline &= bool(funnels)

    def row(label: Cell, values: Sequence[str], target: str = "", baseline: str = "") -> list[Cell]:
        texts = [*[target] * has_target, *values, *[baseline] * has_baseline]
        return [label, *(Cell(text, "faint" if label.tone == "faint" else "plain") for text in texts)]

    def counts(survivors: Survivors, prefix: str) -> Iterator[list[Cell]]:
        for noun, own in ("items", survivors.items), ("providers", survivors.providers):
            if own:
                yield row(Cell(f"{prefix}{noun}", "faint"), [number(own[step]) for step in steps])

    names, rows = [funnel.group for funnel in funnels], []
    for funnel in shown:
        name = funnel.group if names.count(funnel.group) == 1 else f"{funnel.by}: {funnel.group}"
        label = Cell(name, "strong" if funnel is explanation.focus else "plain")
        shares = [share(funnel.shares.get(step)) for step in steps]
        rows.append(row(label, shares, share(funnel.target), share(funnel.baseline)))
        rows += counts(funnel.survivors, "· ") if funnel in detailed else ()
    rows += counts(explanation.overall, "All ")
    headings = [*["Target"] * has_target, *map(_HEADINGS.get, steps), *["Baseline"] * has_baseline]
    yield PageTable(["Group", *map(str, headings)], rows)

    legend = "Counts are what is left at each step."
    if "plain" in steps:
        legend += " Plain is before re-ranking."
    if len(detailed) < len(funnels):
        rest = f"{count(len(funnels) - len(shown), 'more group')} and " * (len(shown) < len(funnels))
        legend += f" For {rest}every count, add --all."
    yield Line(legend, "faint")
    if not most_rows and any(funnel.expected is not None for funnel in funnels):
        yield _popularity_table(funnels)


def _fitting(explanation: Explanation, most_rows: int) -> tuple[list[Funnel], list[Funnel]]:
    """The groups that fit so many rows, in order, and those of them whose counts fit too."""
    funnels = explanation.funnels
    worst = sorted(funnels, key=lambda own: (own is not explanation.focus, -abs(own.harm)))
    lines = 1 + bool(explanation.overall.providers)
    shown = worst[: most_rows - 2 * lines]
    detailed = sorted(shown, key=lambda own: (own is not explanation.focus, -own.harm))
    return [own for own in funnels if own in shown], detailed[: (most_rows - len(shown)) // lines - 1]


def _popularity_table(funnels: Sequence[Funnel]) -> PageTable:
    rows = [
        [Cell(own.group), Cell(points(own.gap)), Cell(points(own.gap_at_equal_popularity))] for own in funnels
    ]
    return PageTable(["Group", "Gap", "Left at equal popularity"], rows)


def _finding(explanation: Explanation) -> Iterator[Element]:
    focus = explanation.focus
    if focus is not None:
        received = f"{focus.group} gets {share(focus.exposure)} of the exposure, against a target of"
        if focus.is_short:
            yield Heading(f"{received} {share(focus.target)}.", "bad")
            yield Line(" ".join([_cause(focus), *_at_equal_popularity(focus)]))
        elif "exposure" in focus.shares:
            yield Heading("No group is clearly below its target.", "good")
            yield Line(f"{received} {share(focus.target)}.")
        else:
            yield Heading("No listed item has a label, so exposure could not be measured.", "warning")
    if text := _providers_shown(explanation):
        yield Line(text) if focus else Heading(text)


def _cause(funnel: Funnel) -> str:
    assert funnel.cause is not None
    shares = [funnel.target, *funnel.shares.values()]
    before, after = dict(zip(funnel.shares, pairwise(shares), strict=True))[funnel.cause]
    fall = f"from {share(before)} to {share(after)}"
    if funnel.cause == "exposure" and "plain" in funnel.shares:
        return f"Most is lost in re-ranking, {fall}."
    if "interactions" not in funnel.shares and funnel.cause != "catalog":
        unknown = "To tell the data's part from the model's, add --train."
        return f"{_CAUSES[funnel.cause]}, {fall}. {unknown}" if "candidates" in funnel.shares else unknown
    return f"{_CAUSES[funnel.cause]}, {fall}."


def _at_equal_popularity(funnel: Funnel) -> Iterator[str]:
    if (left := funnel.gap_at_equal_popularity) is None:
        return
    gap = f"gap of {in_words(POINTS.text(-funnel.gap))}"
    if round(left, 4) >= 0:
        yield f"None of the {gap} is left between equally popular items."
    elif left <= funnel.gap:
        yield f"All of the {gap} is left between equally popular items."
    else:
        yield f"Of the {gap}, {POINTS.figure(-left)} is left between equally popular items."


def _providers_shown(explanation: Explanation) -> str:
    focus, of_all = explanation.focus, explanation.overall.providers_shown
    own = focus.survivors if focus else explanation.overall
    if own.providers_shown is None:
        return ""
    if focus and own.providers["catalog"] == 1 and explanation.top_providers:
        return f"All of its exposure goes to {explanation.top_providers[0][0]}."
    shown, known = own.providers["exposure"], count(own.providers["catalog"], "provider")
    text = f"{shown:,} of {'its ' * bool(focus)}{known} {'gets' if shown == 1 else 'get'} any exposure"
    text += f" ({own.providers_shown:.0%}{f', against {of_all:.0%} of all' if focus else ''})."
    if top := [f"{name} ({part:.0%})" for name, part in explanation.top_providers if part >= _LARGE_PART]:
        text += f" The most goes to {' and '.join(top)}."
    return text
