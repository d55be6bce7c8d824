"""What each group received, and the funnel of one of them."""

from collections.abc import Iterator, Mapping, Sequence

from provfair.core.text import count
from provfair.core.units import POINTS, share
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.group_table import Standing, standings
from provfair.evaluation.summary import GroupRow
from provfair_cli.render.page import MISSING, Cell, Line, PageTable
from provfair_cli.report.charts import Bar, BarChart, BarGroup
from provfair_cli.report.document import Block

_GROUPS_CHARTED, GROUPS_LISTED = 8, 20
FUNNEL_STEPS = {"catalog": "Catalog", "interactions": "Past interactions"}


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
                standing.target,
            )
            for label, standing, result in zip(labels, row, results, strict=True)
        ]
        charted.append(BarGroup(row[-1].name, f"target {share(row[-1].target)}", bars))
    caption = "The upright mark is the group's target. A bar that stops short of it got less than its target."
    if len(rows) > len(charted):
        caption += f" These are the {len(charted)} worst off of {len(rows):,} groups."
    if any(share(standing.target) != share(row[-1].target) for row in rows for standing in row):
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
        cells.append([Cell(now.name), Cell(share(now.target)), *(Cell(share(side.exposure)) for side in row)])
        if has_gap:
            cells[-1] += [
                Cell(POINTS.figure(now.gap, signed=True).replace("-", "−")),
                Cell(f"{now.ratio:,.1%}" if now.target else MISSING, "bad" if now.is_harmed else "plain"),
            ]
    last = f" ({labels[-1]})" if labels[-1] else ""
    gaps = [f"Gap in points{last}", f"Part of target{last}"] if has_gap else []
    return PageTable(["Group", "Target", *(label or "Received" for label in labels), *gaps], cells)
