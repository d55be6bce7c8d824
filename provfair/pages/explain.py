"""An explanation as a page: each group's funnel and the cause of its gap, or one provider's exposure."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, islice, pairwise

from provfair.core.text import count
from provfair.core.units import POINTS, in_words, share
from provfair.data.constraints import Limit
from provfair.data.slices import slice_name
from provfair.evaluation.findings import Finding, Priority
from provfair.explanations.explain import Explanation
from provfair.explanations.funnel import Funnel, Step, Survivors
from provfair.explanations.providers import Listing, ProviderExplanation, Reason
from provfair.pages.page import (
    MISSING,
    Cell,
    Element,
    Heading,
    Line,
    Page,
    PageTable,
    Tone,
    Verbatim,
    number,
)

_NOTICEABLE = 0.05
_LONGEST_TITLE = 24  # Only the brief page cuts titles.
_REASONS: Mapping[Reason, tuple[str, str]] = {
    "items": ("fewer of their items are on offer", "more of their items are on offer"),
    "candidates": ("their items are candidates less often", "their items are candidates more often"),
    "slots": ("their items reach the top {k} less often", "their items reach the top {k} more often"),
    "positions": ("their items stand lower in the lists", "their items stand higher in the lists"),
    "reranking": ("re-ranking favours them less", "re-ranking favours them more"),
}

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


def points(change: float | None) -> str:
    """A change in a share."""
    extra = POINTS.places_to_tell(change or 0, 0) if abs(change or 0) > 1e-9 else 0
    return POINTS.text(change, signed=True, extra=extra + bool(extra))


def provider_elements(
    explanation: Explanation, provider: ProviderExplanation, most_items: int | None
) -> list[Element]:
    is_named = provider.name and provider.name.casefold() != provider.id.casefold()
    title = f"{provider.name} ({provider.id})" if is_named else provider.id
    labels = "".join(f", {by} {label}" for by, label in provider.groups.items())
    body: list[Element] = [Heading(f"{title}{labels}, in the top {explanation.k}")]
    body += [totals_table(explanation, provider), items_table(provider, most_items)]
    if most_items and (rest := len(provider.items) - most_items) > 0:
        body.append(Line(f"For {count(rest, 'more item')}, add --all.", "faint"))
    return body


def _columns(listing: Listing) -> dict[str, str]:
    return {
        "Interactions": _amount(listing.interactions),
        "Candidate": _amount(listing.candidate_slots),
        "Shown": _amount(listing.slots),
        "Position": MISSING if listing.mean_position is None else f"{listing.mean_position:.1f}",
        "Exposure": share(listing.exposure),
    }


def _amount(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}"


def _times(value: float) -> str:
    return count(round(value), "time")


def totals_table(explanation: Explanation, provider: ProviderExplanation) -> PageTable:
    sides = [listing for listing in (provider.baseline, provider.now) if listing]
    columns = [
        {"Items": f"{listing.items:,}", "Items shown": f"{listing.items_shown:,}"} | _columns(listing)
        for listing in sides
    ]
    labels = {
        "Interactions": "Training interactions",
        "Candidate": "Times a candidate",
        "Shown": "Times shown",
        "Position": "Mean position",
    }
    rows = [
        [Cell(labels.get(key, key)), *(Cell(column[key] or MISSING) for column in columns)]
        for key in columns[0]
        if any(column[key] for column in columns)
    ]
    return PageTable(["", *filter(None, [explanation.baseline, explanation.name])], rows)


def items_table(provider: ProviderExplanation, most: int | None) -> PageTable:
    """With a baseline, each cell goes from its value there to the present one."""
    keys = [key for key, text in _columns(provider.now).items() if text]
    if provider.baseline is not None:
        keys = keys[-3:]
    rows = []
    for item, sides in islice(provider.items.items(), most):
        columns = [_columns(listing) for listing in reversed(sides) if listing]
        title = provider.titles.get(item, "")
        if most and len(title) > _LONGEST_TITLE:
            title = title[: _LONGEST_TITLE - 1] + "…"
        name = (title if most else f"{title} ({item})") if title else item
        rows.append([Cell(name), *(Cell(" → ".join(column[key] for column in columns)) for key in keys)])
    return PageTable(["Item", *keys], rows)


def provider_finding(explanation: Explanation, provider: ProviderExplanation) -> Iterator[Heading | Line]:
    now, before, name = provider.now, provider.baseline, provider.name or provider.id
    change = 0 if before is None else now.exposure - before.exposure
    if before is not None and abs(change) > 1e-12:
        moved = f"{'fell' if change < 0 else 'rose'} from {share(before.exposure)} to {share(now.exposure)}"
        yield Heading(f"The exposure of {name} {moved}.", "bad" if change < 0 else "good")
        yield from _reasons(explanation, provider, change)
        # Counts would mislead where the baseline has more lists, or fewer.
        if (filled := share(now.slot_share)) != (earlier := share(before.slot_share)):
            yield Line(f"Their items fill {filled} of the slots, against {earlier} before.")
    else:
        same = "" if before is None else f", as in {explanation.baseline}"
        yield Heading(
            f"{name} gets {share(now.exposure) + ' of the' if now.exposure else 'no'} exposure{same}."
        )
    yield from map(_limit_line, provider.limits)
    yield Line(" ".join(_standing(explanation, provider)))


def _limit_line(limit: Limit) -> Line:
    side, bound = ("below", "floor") if limit.is_floor else ("above", "cap")
    subject = "some of their items" if limit.on_items else "they"
    group = f" in {limit.group[0].names[limit.group[1]]}" if limit.group else ""
    return Line(
        f"Before re-ranking, {subject} were {side} the {bound} of {share(limit.share)} of the exposure for "
        f"each {limit.noun}{group}."
    )


def _reasons(explanation: Explanation, provider: ProviderExplanation, change: float) -> Iterator[Line]:
    """The parts of the change, those that drove it first."""
    is_reranking = explanation.baseline_steps is not None and explanation.baseline_steps.system.plain
    for reason, part in sorted(provider.reasons.items(), key=lambda pair: -pair[1] / change):
        if abs(part) >= _NOTICEABLE * abs(change):
            text = _REASONS[reason][part > 0].format(k=explanation.k)
            if is_reranking:
                text = f"re-ranking moved their items {'up' if part > 0 else 'down, to make room for others'}"
            yield Line(f"{in_words(points(part))}: {text}.")


def _standing(explanation: Explanation, provider: ProviderExplanation) -> Iterator[str]:
    now = provider.now
    if provider.rank is not None:
        even = now.exposure * provider.among
        even_text = f"{even:.2g}" if even < 10 else f"{even:,.0f}"
        rank = f"{provider.rank:,} of {count(provider.among, 'provider')}"
        yield f"They rank {rank}, with {even_text} times an even share."
    elif not now.items:
        yield "None of their items is on offer."
    elif now.interactions == 0:
        yield "Their items have no training interactions, so the model has learnt nothing about them."
    elif now.candidate_slots == 0:
        yield "Their items are not among any user's candidates."
    else:
        tried = f"are candidates {_times(now.candidate_slots)}, but " if now.candidate_slots else ""
        yield f"Their items {tried}never reach the top {explanation.k}."
        if now.interactions:
            yield f"The model learnt about them from {count(round(now.interactions), 'interaction')}."
    if provider.expected is not None and now.items:
        yield f"Equally popular items get {share(provider.expected) if provider.expected else 'none'}."


def explanation_page(explanation: Explanation, verdict_first: bool = False) -> Page:
    return _page(explanation, verdict_first, None)


def brief_explanation_pages(explanation: Explanation) -> Iterator[Page]:
    """Each leaves out more of the rows that matter least."""
    return (_page(explanation, False, n_rows) for n_rows in _BRIEF_ROWS)


def _page(explanation: Explanation, verdict_first: bool, most_rows: int | None) -> Page:
    if explanation.provider is not None:
        body = provider_elements(explanation, explanation.provider, most_rows and most_rows - 3)
    else:
        body = list(_funnel_elements(explanation, most_rows))
    finding = list(explanation_finding(explanation))
    notes = [Line(note, "faint") for note in explanation.notes]
    remedies = [
        element
        for each in explanation.remedies
        for element in (Line(each.purpose, "strong"), Verbatim(each.command))
    ]
    return [*finding, *body, *notes, *remedies] if verdict_first else [*body, *notes, *finding, *remedies]


def _funnel_elements(explanation: Explanation, most_rows: int | None) -> Iterator[Element]:
    funnels, steps = explanation.funnels, list(explanation.overall.items)
    attributes = list(dict.fromkeys(funnel.by for funnel in funnels))
    scope = f", by {' and '.join(attributes)}" if attributes else ""
    yield Heading(f"From the catalog to the top {explanation.k}{scope}")

    shown, detailed = _fitting(explanation, most_rows) if most_rows else (funnels, funnels)
    has_target = any(abs(funnel.target - funnel.shares.get("catalog", -1)) > 1e-9 for funnel in funnels)
    has_baseline = explanation.baseline_steps is not None and not explanation.baseline_steps.system.plain
    has_baseline &= bool(funnels)

    def columns(target: str, values: Sequence[str], baseline: str) -> list[str]:
        texts = [target, *values] if has_target else list(values)
        return [*texts, baseline] if has_baseline else texts

    def row(label: Cell, values: Sequence[str], target: str = "", baseline: str = "") -> list[Cell]:
        tone: Tone = "faint" if label.tone == "faint" else "plain"
        return [label, *(Cell(text, tone) for text in columns(target, values, baseline))]

    def counts(survivors: Survivors, prefix: str) -> Iterator[list[Cell]]:
        for noun, left in ("items", survivors.items), ("providers", survivors.providers):
            if left:
                yield row(Cell(f"{prefix}{noun}", "faint"), [number(left[step]) for step in steps])

    names, rows = [funnel.group for funnel in funnels], []
    for funnel in shown:
        name = funnel.group if names.count(funnel.group) == 1 else f"{funnel.by}: {funnel.group}"
        label = Cell(name, "strong" if funnel is explanation.focus else "plain")
        shares = [share(funnel.shares.get(step)) for step in steps]
        rows.append(row(label, shares, share(funnel.target), share(funnel.baseline)))
        rows += counts(funnel.survivors, "· ") if funnel in detailed else ()
    rows += counts(explanation.overall, "All ")
    yield PageTable(["Group", *columns("Target", [_HEADINGS[step] for step in steps], "Baseline")], rows)

    legend = "Counts are what is left at each step."
    if "plain" in steps:
        legend += " Plain is before re-ranking."
    if len(detailed) < len(funnels):
        rest = f"{count(len(funnels) - len(shown), 'more group')} and " if len(shown) < len(funnels) else ""
        legend += f" For {rest}every count, add --all."
    yield Line(legend, "faint")
    if not most_rows and any(funnel.expected is not None for funnel in funnels):
        yield _popularity_table(funnels)
    if explanation.slices:
        yield from slice_elements(explanation, _HEADINGS, most_rows // 3 if most_rows else None)


def slice_elements(
    explanation: Explanation, headings: Mapping[Step, str], most: int | None
) -> Iterator[Element]:
    """A row for each slice, with its group that is worst off or, if none is short, the one in focus."""

    def urgency(funnel: Funnel) -> tuple[float, bool]:
        focus = explanation.focus
        return funnel.harm * funnel.is_short, focus is not None and (funnel.by, funnel.group) == (
            focus.by,
            focus.group,
        )

    steps = list(explanation.overall.items)
    worst = [
        max(funnels, key=urgency) for _, funnels in groupby(explanation.slices, lambda funnel: funnel.slice)
    ]
    rows = [
        [
            Cell(slice_name(funnel.slice)),
            Cell(funnel.group),
            Cell(share(funnel.target)),
            *(
                Cell(share(funnel.shares.get(step)), "bad" if step == funnel.cause else "plain")
                for step in steps
            ),
        ]
        for funnel in worst[:most]
    ]
    yield PageTable(["Slice", "Group", "Target", *(headings[step] for step in steps)], rows, labels=2)
    if len(rows) < len(worst):
        yield Line(f"The worst {len(rows):,} of {len(worst):,} slices.", "faint")


def _fitting(explanation: Explanation, most_rows: int) -> tuple[list[Funnel], list[Funnel]]:
    """The groups that fit so many rows, in order, and those of them whose counts fit too."""
    funnels = explanation.funnels
    worst = sorted(funnels, key=lambda funnel: (funnel is not explanation.focus, -abs(funnel.harm)))
    lines = 1 + bool(explanation.overall.providers)
    shown = worst[: most_rows - 2 * lines]
    detailed = sorted(shown, key=lambda funnel: (funnel is not explanation.focus, -funnel.harm))
    return [funnel for funnel in funnels if funnel in shown], detailed[
        : (most_rows - len(shown)) // lines - 1
    ]


def _popularity_table(funnels: Sequence[Funnel]) -> PageTable:
    rows = [
        [Cell(funnel.group), Cell(points(funnel.gap)), Cell(points(funnel.gap_at_equal_popularity))]
        for funnel in funnels
    ]
    return PageTable(["Group", "Gap", "Left at equal popularity"], rows)


def explanation_finding(explanation: Explanation, with_remedy: bool = True) -> Iterator[Heading | Line]:
    """Who gets how much, and why. Only the remedy names an option."""
    if explanation.provider is not None:
        yield from provider_finding(explanation, explanation.provider)
        return
    focus = explanation.focus
    if focus is not None:
        received = f"{focus.group} gets {share(focus.exposure)} of the exposure, against a target of"
        if focus.is_short:
            yield Heading(f"{received} {share(focus.target)}.", "bad")
            cause = _cause(focus)
            if text := (f"{cause.text} {cause.remedy}".strip() if with_remedy else cause.text):
                yield Line(text)
        elif "exposure" in focus.shares:
            is_hidden = explanation.slice_focus is not None
            yield Heading(
                f"No group is clearly below its target{' overall' if is_hidden else ''}.",
                "warning" if is_hidden else "good",
            )
            yield Line(f"{received} {share(focus.target)}.")
        else:
            yield Heading("No listed item has a label, so exposure could not be measured.", "warning")
    if worst := explanation.slice_focus:
        n_short, n_all = (
            len({slice_name(f.slice) for f in explanation.slices if f.is_short or with_all})
            for with_all in (False, True)
        )
        yield Line(
            f"A group is short in {n_short:,} of {count(n_all, 'slice')}. In {slice_name(worst.slice)}, "
            f"{worst.group} "
            f"gets {share(worst.exposure)}, against {share(worst.target)}. {_cause(worst).text}".strip()
        )
    if text := _providers_shown(explanation):
        yield Line(text) if focus else Heading(text)


def _cause(funnel: Funnel) -> Finding:
    assert funnel.cause is not None
    shares = [funnel.target, *funnel.shares.values()]
    before, after = dict(zip(funnel.shares, pairwise(shares), strict=True))[funnel.cause]
    by_reranking = funnel.cause == "exposure" and "plain" in funnel.shares
    cause = "Most is lost in re-ranking" if by_reranking else _CAUSES[funnel.cause]
    sentences = (f"{cause}, from {share(before)} to {share(after)}.", *_at_equal_popularity(funnel))
    if by_reranking or "interactions" in funnel.shares or funnel.cause == "catalog":
        return Finding(Priority.EXPOSURE, sentences)
    remedy = "To tell the data's part from the model's, add --train."
    return Finding(Priority.EXPOSURE, sentences if "candidates" in funnel.shares else (), remedy)


def _at_equal_popularity(funnel: Funnel) -> Iterator[str]:
    if (left := funnel.gap_at_equal_popularity) is None:
        return
    gap = f"gap of {in_words(POINTS.text(-funnel.gap))}"
    if round(left, 4) >= 0:
        yield f"Popularity explains all of the {gap}."
    elif left <= funnel.gap:
        yield f"Popularity explains none of the {gap}."
    else:
        yield f"Popularity explains all but {POINTS.figure(-left)} points of the {gap}."


def _providers_shown(explanation: Explanation) -> str:
    focus, of_all = explanation.focus, explanation.overall.providers_shown
    survivors = focus.survivors if focus else explanation.overall
    if survivors.providers_shown is None:
        return ""
    if focus and survivors.providers["catalog"] == 1 and explanation.top_providers:
        return f"All of its exposure goes to {explanation.top_providers[0][0]}."
    shown, known = survivors.providers["exposure"], count(survivors.providers["catalog"], "provider")
    text = f"{shown:,} of {'its ' if focus else ''}{known} {'gets' if shown == 1 else 'get'} any exposure"
    text += f" ({survivors.providers_shown:.0%}{f', against {of_all:.0%} of all' if focus else ''})."
    if top := [f"{name} ({part:.0%})" for name, part in explanation.top_providers if part >= _LARGE_PART]:
        text += f" The most goes to {' and '.join(top)}."
    return text
