"""What each group and each provider received, as sections of a report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from provfair.core.text import count
from provfair.core.units import POINTS, share
from provfair.data.arrays import Floats, Ints
from provfair.data.catalog import Catalog
from provfair.data.groups import Groups
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Standing, holders_of_half, matched, standings
from provfair.evaluation.summary import GroupRow
from provfair.pages.page import MISSING, Cell, Heading, Line, PageTable
from provfair.report.document import Axis, Bar, BarChart, BarGroup, Block, Curve, LineChart, Point

_GROUPS_CHARTED, GROUPS_LISTED = 8, 20
FUNNEL_STEPS = {"catalog": "Catalog", "interactions": "Past interactions"}

_NAMED, _COMPARED, _POINTS = 8, 3, 80
_SERIES = ("first", "second", "third", "fourth", "fifth", "sixth")


def group_blocks(
    evaluation: Evaluation, groups: Sequence[GroupRow], names: Mapping[str, str]
) -> Iterator[Block]:
    """`evaluation` is of one attribute."""
    results = [result for result in evaluation.results if standings(result.groups)]
    for result in evaluation.results:
        if result not in results:
            yield Line(f"No item in “{names[result.name]}” has a known group.")
    if not results:
        return
    rows = [group.standings for group in groups]
    labels = [names[result.name] if len(evaluation.results) > 1 else "" for result in results]

    charted = []
    for row in rows[:_GROUPS_CHARTED]:
        bars = [
            Bar(
                label,
                standing.exposure,
                share(standing.exposure),
                result is evaluation.baseline,
                standing.mark,
            )
            for label, standing, result in zip(labels, row, results, strict=True)
        ]
        charted.append(BarGroup(row[-1].name, f"target {row[-1].target_text}", bars))
    caption = "The upright mark is the group's target. A bar that stops short of it got less than its target."
    if len(rows) > len(charted):
        caption += f" These are the {len(charted)} worst off of {len(rows):,} groups."
    if any(standing.target_text != row[-1].target_text for row in rows for standing in row):
        caption += f" The sets of lists have different targets, and the figures give those of “{labels[-1]}”."
    yield BarChart(charted, "Share of exposure", caption)

    listed, rest = rows[: GROUPS_LISTED - 1], rows[GROUPS_LISTED - 1 :]
    yield _table([*listed, *sorted(rest, key=lambda row: row[-1].gap)[-1:]], labels)
    if len(rest) > 1:
        left_out = count(len(rest) - 1, "group")
        yield Line(f"The table has the worst off and, last, the best off. It leaves out {left_out}.", "faint")


def funnel_blocks(evaluation: Evaluation, group: GroupRow, names: Mapping[str, str]) -> Iterator[Block]:
    """The group's share at each step, if it was asked about or some set of lists harms it."""
    row = group.standings
    if not any(standing.is_harmed or evaluation.group for standing in row):
        return
    shares = {FUNNEL_STEPS["catalog"]: group.catalog, FUNNEL_STEPS["interactions"]: group.interactions}
    bars = [
        Bar(step, part, share(part), True, row[-1].target)
        for step, part in shares.items()
        if part is not None
    ]
    if not bars:
        return
    for place, result in enumerate(evaluation.results):
        if now := group.standing(place):
            label = f"Exposure, {names[result.name]}" if len(names) > 1 else "Exposure"
            bars.append(
                Bar(label, now.exposure, share(now.exposure), result is evaluation.baseline, now.target)
            )
    yield funnel_chart(f"{group.name} ({group.attribute})", bars, group.interactions is not None)


def funnel_chart(name: str, bars: Sequence[Bar], has_interactions: bool) -> BarChart:
    caption = "The upright mark is the group's target."
    if has_interactions:
        caption += (
            " Past interactions are the clicks, ratings or purchases that the recommender learnt from. A "
            "fall at that step was in the data, and a later one comes from the recommender."
        )
    group = BarGroup(name, f"target {share(bars[-1].target)}", bars)
    return BarChart([group], "The group's share at each step", caption)


def _table(rows: Sequence[Sequence[Standing]], labels: Sequence[str]) -> PageTable:
    """With more than two sets of lists there is no one gap to show."""
    has_gap, cells = len(labels) <= 2, []
    for row in rows:
        now = row[-1]
        cells.append([Cell(now.name), Cell(now.target_text), *(Cell(share(side.exposure)) for side in row)])
        if has_gap:
            cells[-1] += [
                Cell(POINTS.figure(now.gap, signed=True).replace("-", "−")),
                Cell(f"{now.ratio:,.1%}" if now.target else MISSING, "bad" if now.is_harmed else "plain"),
            ]
    last = f" ({labels[-1]})" if labels[-1] else ""
    gaps = [f"Gap in points{last}", f"Part of target{last}"] if has_gap else []
    return PageTable(["Group", "Target", *(label or "Received" for label in labels), *gaps], cells)


@dataclass(frozen=True, eq=False)
class ProviderShares:
    """Each provider's share of the exposure in one set of lists."""

    name: str
    catalog: Catalog
    exposure: Floats

    @property
    def ascending(self) -> Floats:
        return np.sort(self.exposure[self.catalog.active_providers])


def provider_blocks(
    sides: Sequence[ProviderShares], has_baseline: bool, attributes: Sequence[str]
) -> Iterator[Block]:
    """The first of several `sides` is the one that the others are compared with."""
    sides = [side for side in sides if side.ascending.any()]
    if not sides:
        yield Line("The files do not say who provides the items, so single providers were not measured.")
        return
    yield from (Line(_concentration(side, named=len(sides) > 1)) for side in sides[: _COMPARED + 1])
    yield _lorenz_chart(sides, has_baseline)
    first, *others = sides
    top = np.argsort(-sides[-1].exposure, kind="stable")[:_NAMED]
    yield Heading(f"Who is shown most{f' in “{sides[-1].name}”' if others else ''}")
    yield _providers_table(
        sides[-1], top[sides[-1].exposure[top] > 0], attributes, {"Exposure": sides[-1].exposure}
    )
    for side in others[-_COMPARED:]:
        yield from _changes(first, side, attributes, f" in “{side.name}”" if len(others) > 1 else "")


def lorenz_points(ascending: Floats) -> list[Point]:
    """Points of the exact curve, evenly spread along it, so that its steep end is drawn as well as the rest.

    >>> lorenz_points(np.array([0.0, 1.0, 1.0, 2.0]))
    [(0.0, 0.0), (0.25, 0.0), (0.5, 0.25), (0.75, 0.5), (1.0, 1.0)]
    """
    x, y = np.linspace(0, 1, len(ascending) + 1), np.append(0, ascending.cumsum() / ascending.sum())
    along = x + y
    kept = np.unique([*np.searchsorted(along, np.linspace(0, along[-1], _POINTS)), np.sum(ascending == 0)])
    return list(zip(x[kept].tolist(), y[kept].tolist(), strict=True))


def _concentration(side: ProviderShares, named: bool) -> str:
    exposure = side.ascending
    with_half, unshown = holders_of_half(exposure), int(np.sum(exposure == 0))
    rest = f"{unshown:,} ({share(unshown / len(exposure))}) {'gets' if unshown == 1 else 'get'} none"
    return (
        f"{f'In “{side.name}”, half' if named else 'Half'} of the providers' exposure goes to {with_half:,} "
        f"of {count(len(exposure), 'provider')}, and {rest if unshown else 'all get some'}."
    )


def _lorenz_chart(sides: Sequence[ProviderShares], has_baseline: bool) -> LineChart:
    drawn = sides[: len(_SERIES)]
    styles = ("muted", *_SERIES) if has_baseline and len(sides) > 1 else _SERIES
    curves = [
        Curve(side.name if len(sides) > 1 else "These lists", lorenz_points(side.ascending), style)
        for side, style in zip(drawn, cycle(styles))
    ]
    caption = (
        "A Lorenz curve: how much of the exposure the least shown providers have together. The further it "
        "sags below the diagonal, the more goes to a few."
    )
    if len(drawn) < len(sides):
        caption += f" These are the first {len(drawn)} of {len(sides)} sets of lists."
    return LineChart(
        Axis.of_shares("Share of providers, from the least shown to the most", [1]),
        Axis.of_shares("Their share of exposure", [1]),
        [*reversed(curves), Curve("If all got the same", [(0, 0), (1, 1)], "reference")],
        caption,
    )


def _changes(
    first: ProviderShares, side: ProviderShares, attributes: Sequence[str], where: str
) -> Iterator[Block]:
    """Gains are sought among the later providers and losses among the earlier, since some may have left."""
    found = False
    for title, ahead, other in ("Who gains most", side, first), ("Who loses most", first, side):
        theirs = _in_order_of(ahead, other)
        excess = ahead.exposure - theirs
        top = np.argsort(-excess, kind="stable")[:_NAMED]
        if len(top := top[excess[top] > 1e-12]):
            before, after = (theirs, ahead.exposure) if ahead is side else (ahead.exposure, theirs)
            yield Heading(title + where)
            yield _providers_table(ahead, top, attributes, {first.name: before, side.name: after})
            found = True
    if not found:
        yield Line(f"No provider's exposure changed{where}.")


def _in_order_of(side: ProviderShares, other: ProviderShares) -> Floats:
    """The other's exposure, for each of this side's providers."""
    assert side.catalog.providers is not None
    assert other.catalog.providers is not None
    rows = matched(side.catalog.providers.ids, other.catalog.providers.ids)
    rows = np.arange(len(side.exposure)) if rows is None else rows
    return np.append(other.exposure, 0.0)[np.minimum(rows, len(other.exposure))]  # 0 for one that it lacks


def _providers_table(
    side: ProviderShares, numbers: Ints, attributes: Sequence[str], columns: dict[str, Floats]
) -> PageTable:
    catalog = side.catalog
    labels = {
        groups.by: _labels(catalog, groups, numbers)
        for groups in catalog.attributes
        if groups.by in attributes
    }
    labels = {by: names for by, names in labels.items() if names}
    rows = [
        [
            _name(catalog, number),
            *(Cell(names[place]) for names in labels.values()),
            *(Cell(share(float(exposure[number]))) for exposure in columns.values()),
        ]
        for place, number in enumerate(numbers.tolist())
    ]
    return PageTable(["Provider", *labels, *columns], rows, labels=1 + len(labels))


def _labels(catalog: Catalog, groups: Groups, numbers: Ints) -> list[str]:
    """Empty if the labels are the items', and not the providers' own."""
    labels = catalog.provider_labels(groups)
    return (
        [] if labels is None else [groups.names[n] if n >= 0 else "unknown" for n in labels[numbers].tolist()]
    )


def _name(catalog: Catalog, number: int) -> Cell:
    """The id stays beside the name, since two providers may share one."""
    providers = catalog.providers
    assert providers is not None
    provider_id, name = providers.ids[number], providers.names[number] if providers.names is not None else ""
    return (
        Cell(name, suffix=f"id {provider_id}")
        if name and name.casefold() != provider_id.casefold()
        else Cell(name or provider_id)
    )
