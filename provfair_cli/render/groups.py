"""Tables of each group's target and exposure."""

from collections.abc import Sequence

from provfair.core.text import count
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair_cli.render.names import short_names
from provfair_cli.render.page import MISSING, Cell, PageTable
from provfair_cli.render.standing import FAR_BELOW, Standing, standings
from provfair_cli.render.units import share

_CLICKS = {"clicks": "Clicks", "ctr": "CTR"}


def groups_table(results: Sequence[Result], heading: str = "Group") -> PageTable:
    """Every group of one attribute, with its shares of the catalog and of the interactions."""
    last = results[-1].groups
    keys = [key for key in ("catalog", "interactions") if any(row[key] is not None for row in last.values())]
    rows = [
        [Cell(group), *(Cell(share(row[key])) for key in keys), *_cells(results, group)]
        for group, row in last.items()
    ]
    return PageTable([heading, *map(str.capitalize, keys), *_headings(results)], rows)


def key_groups_table(evaluation: Evaluation, most: int) -> PageTable:
    """About `most` rows over all the attributes, the most harmed groups first."""
    attributes = evaluation.by_attribute()
    is_several, rows = len(attributes) > 1, []
    for own, n_rows in zip(attributes, _shared_out(most, attributes), strict=True):
        ordered, last = by_harm(own), own.results[-1]
        rest = len(ordered) - n_rows
        # The count of the rest takes a row. The last group stays, since it has what the others lack.
        shown = ordered if rest <= 0 else [*ordered[: max(n_rows - 2, 1)], *ordered[-1:] * (n_rows > 2)]
        cells = [[Cell(name), *_cells(own.results, name), _of_target(last, name)] for name in shown]
        if rest > 0 and len(ordered) > 2:
            more = Cell(f"({count(len(ordered) - len(shown), 'other')})", "faint")
            cells.insert(max(n_rows - 2, 1), [more, *[Cell("")] * (len(cells[0]) - 1)])
        for place, row in enumerate(cells):
            rows.append([Cell("" if place else own.by), *row] if is_several else row)
    labels = ["By", "Group"] if is_several else ["Group"]
    return PageTable([*labels, *_headings(evaluation.results), "Of target"], rows, len(labels))


def by_harm(evaluation: Evaluation) -> list[str]:
    """One attribute's groups: the one that is measured, then from the most harmed in any of the results."""
    names = list(evaluation.results[-1].groups)
    harm = dict.fromkeys(names, 0.0)
    for result in evaluation.results:
        spelling = dict(zip(result.groups, names, strict=True))
        for own in standings(result.groups):
            harm[spelling[own.name]] = max(harm[spelling[own.name]], own.harm * own.is_harmed)
    gaps = {own.name: own.gap * own.is_favoured for own in standings(evaluation.results[-1].groups)}
    return sorted(
        names,
        key=lambda own: (own != evaluation.group, -harm[own], gaps.get(own, 0), own != evaluation.minority),
    )


def exposures(results: Sequence[Result], group: str) -> list[Cell]:
    """A group is found by its place, since each input may spell its label in another way."""
    place = list(results[-1].groups).index(group)
    return [Cell(share(list(result.groups.values())[place]["exposure"])) for result in results]


def _shared_out(most: int, attributes: Sequence[Evaluation]) -> list[int]:
    """Each attribute gets a row in turn. Of two groups, the second only mirrors the first, so it waits."""
    sizes = [len(own.results[-1].groups) for own in attributes]
    turns = sorted(
        (most if (size, row) == (2, 1) else row, place)
        for place, size in enumerate(sizes)
        for row in range(min(size, most))
    )
    places = [place for _, place in turns[: max(most, len(sizes))]]
    return [places.count(place) for place in range(len(sizes))]


def _clicks(results: Sequence[Result]) -> dict[str, str]:
    return _CLICKS if len(results) == 1 and any("ctr" in row for row in results[0].groups.values()) else {}


def _headings(results: Sequence[Result]) -> list[str]:
    names = short_names(results).values() if len(results) > 1 else ["Exposure"]
    return [*_clicks(results).values(), "Target", *names]


def _cells(results: Sequence[Result], group: str) -> list[Cell]:
    row = results[-1].groups[group]
    clicks = (Cell(share(row[key])) for key in _clicks(results))
    return [*clicks, Cell(share(row["target"]), "strong"), *exposures(results, group)]


def _of_target(result: Result, group: str) -> Cell:
    exposure, target = result.groups[group]["exposure"], result.groups[group]["target"]
    if exposure is None or not target:
        return Cell(MISSING)
    own = Standing(group, exposure, target)
    return Cell(own.part_of_target, "bad" if own.ratio < FAR_BELOW else "plain")
