"""How single providers share exposure: a Lorenz curve, and the names at the top."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from provfair.core.text import count
from provfair.core.units import share
from provfair.data.arrays import Floats, Ints
from provfair.data.catalog import Catalog
from provfair.data.groups import Groups
from provfair.evaluation.group_table import holders_of_half
from provfair.evaluation.pairing import matched
from provfair_cli.render.page import Cell, Heading, Line, PageTable
from provfair_cli.report.charts import Axis, Curve, LineChart, Point
from provfair_cli.report.document import Block

_NAMED, _COMPARED, _POINTS = 8, 3, 80
_SERIES = ("first", "second", "third", "fourth", "fifth", "sixth")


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
