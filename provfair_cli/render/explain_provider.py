"""One provider's explanation, as parts of a page."""

from collections.abc import Iterator, Mapping
from itertools import islice

from provfair.core.text import count
from provfair.core.units import POINTS, in_words, share
from provfair.explanations.one_provider import Listing, ProviderExplanation, Reason
from provfair.explanations.result import Explanation
from provfair_cli.render.page import MISSING, Cell, Element, Heading, Line, PageTable

_NOTICEABLE = 0.05
_LONGEST_TITLE = 24  # Only the brief page cuts titles.
_REASONS: Mapping[Reason, tuple[str, str]] = {
    "items": ("fewer of their items are on offer", "more of their items are on offer"),
    "candidates": ("their items are candidates less often", "their items are candidates more often"),
    "slots": ("their items reach the top {k} less often", "their items reach the top {k} more often"),
    "positions": ("their items stand lower in the lists", "their items stand higher in the lists"),
    "reranking": ("re-ranking favours them less", "re-ranking favours them more"),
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
        if now.slots != before.slots:
            yield Line(f"Their items are shown {_times(now.slots)}, against {before.slots:,.0f} before.")
    else:
        same = "" if before is None else f", as in {explanation.baseline}"
        yield Heading(
            f"{name} gets {share(now.exposure) + ' of the' if now.exposure else 'no'} exposure{same}."
        )
    yield Line(" ".join(_standing(explanation, provider)))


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
