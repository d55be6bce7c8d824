"""Tables of each group's target and exposure."""

from collections.abc import Sequence

from provfair.core.text import count
from provfair.core.units import share
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.group_table import FAR_BELOW
from provfair.evaluation.result import Result
from provfair.evaluation.summary import GroupRow, Summary
from provfair_cli.render.page import MISSING, Cell, PageTable

_CLICKS = {"clicks": "Clicks", "ctr": "CTR"}


def groups_table(summary: Summary, attribute: Evaluation, heading: str) -> PageTable:
    """Every group of one attribute in the order of their labels, with its shares of the catalog and the
    data."""
    last = attribute.results[-1].groups
    keys = [key for key in ("catalog", "interactions") if any(row[key] is not None for row in last.values())]
    groups = {group.name: group for group in summary.groups[attribute.by]}
    rows = [
        [Cell(name), *(Cell(share(row[key])) for key in keys), *_group_cells(attribute, groups[name])]
        for name, row in last.items()
    ]
    return PageTable([heading, *map(str.capitalize, keys), *_group_headings(summary)], rows)


def key_groups_table(summary: Summary, most: int) -> PageTable:
    """About `most` rows over all the attributes, the most harmed groups first."""
    is_several, rows = len(summary.attributes) > 1, []
    quotas = _shared_out(most, [len(groups) for groups in summary.groups.values()])
    for attribute, n_rows in zip(summary.attributes, quotas, strict=True):
        groups = summary.groups[attribute.by]
        cells = [[Cell(group.name), *_group_cells(attribute, group), _of_target(group)] for group in groups]
        if len(cells) > n_rows:
            # The count of the rest takes a row. The last group stays, since it has what the others lack.
            first, last = cells[: max(n_rows - 2, 1)], cells[-1:] if n_rows > 2 else []
            more = Cell(f"({count(len(cells) - len(first) - len(last), 'other')})", "faint")
            blanks = [Cell("")] * (len(cells[0]) - 1)
            cells = [*first, [more, *blanks], *last] if len(cells) > 2 else first
        for place, row in enumerate(cells):
            rows.append([Cell("" if place else attribute.by), *row] if is_several else row)
    labels = ["By", "Group"] if is_several else ["Group"]
    return PageTable([*labels, *_group_headings(summary), "Of target"], rows, len(labels))


def target_and_exposures(group: GroupRow) -> list[Cell]:
    return [Cell(share(group.targets[-1]), "strong"), *(Cell(share(part)) for part in group.exposures)]


def _shared_out(most: int, sizes: Sequence[int]) -> list[int]:
    """Each attribute gets a row in turn. Of two groups, the second only mirrors the first, so it waits."""
    turns = sorted(
        (most if (size, row) == (2, 1) else row, place)
        for place, size in enumerate(sizes)
        for row in range(min(size, most))
    )
    places = [place for _, place in turns[: max(most, len(sizes))]]
    return [places.count(place) for place in range(len(sizes))]


def _clicks(results: Sequence[Result]) -> dict[str, str]:
    return _CLICKS if len(results) == 1 and any("ctr" in row for row in results[0].groups.values()) else {}


def _group_headings(summary: Summary) -> list[str]:
    names = summary.names.values() if len(summary.names) > 1 else ["Exposure"]
    return [*_clicks(summary.evaluation.results).values(), "Target", *names]


def _group_cells(attribute: Evaluation, group: GroupRow) -> list[Cell]:
    shares = attribute.results[-1].groups[group.name]
    return [*(Cell(share(shares[key])) for key in _clicks(attribute.results)), *target_and_exposures(group)]


def _of_target(group: GroupRow) -> Cell:
    now = group.standing(-1)
    if now is None or not now.target:
        return Cell(MISSING)
    return Cell(now.part_of_target, "bad" if now.ratio < FAR_BELOW else "plain")
