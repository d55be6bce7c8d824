"""What each group received, and the funnel of one of them."""

from collections.abc import Iterator, Mapping, Sequence

from provfair.core.text import count
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair_cli.render.page import MISSING, Cell, Line, PageTable
from provfair_cli.render.standing import Standing, standings
from provfair_cli.render.units import POINTS, share
from provfair_cli.report.charts import Bar, BarChart, BarGroup
from provfair_cli.report.document import Block

_GROUPS_CHARTED, GROUPS_LISTED = 8, 20
FUNNEL_STEPS = {"catalog": "Catalog", "interactions": "Past interactions"}


def group_blocks(evaluation: Evaluation, names: Mapping[str, str]) -> Iterator[Block]:
    """`evaluation` is of one attribute."""
    results = [result for result in evaluation.results if standings(result.groups)]
    for result in evaluation.results:
        if result not in results:
            yield Line(f"No item in “{names[result.name]}” has a known group.")
    if not results:
        return
    rows = _most_harmed_first(results, evaluation.group)
    labels = [names[result.name] if len(evaluation.results) > 1 else "" for result in results]

    groups = []
    for row in rows[:_GROUPS_CHARTED]:
        bars = [
            Bar(label, own.exposure, share(own.exposure), result is evaluation.baseline, own.target)
            for label, own, result in zip(labels, row, results, strict=True)
        ]
        groups.append(BarGroup(row[-1].name, f"target {share(row[-1].target)}", bars))
    caption = "The upright mark is the group's target. A bar that stops short of it got less than its target."
    if len(rows) > len(groups):
        caption += f" These are the {len(groups)} worst off of {len(rows):,} groups."
    if any(share(own.target) != share(row[-1].target) for row in rows for own in row):
        caption += f" The sets of lists have different targets, and the figures give those of “{labels[-1]}”."
    yield BarChart(groups, "Share of exposure", caption)

    listed, rest = rows[: GROUPS_LISTED - 1], rows[GROUPS_LISTED - 1 :]
    yield _table([*listed, *sorted(rest, key=lambda row: row[-1].gap)[-1:]], labels)
    if len(rest) > 1:
        left_out = count(len(rest) - 1, "group")
        yield Line(f"The table has the worst off and, last, the best off. It leaves out {left_out}.", "faint")


def funnel_blocks(evaluation: Evaluation, names: Mapping[str, str]) -> Iterator[Block]:
    """The group that was asked about, or that some set of lists harms most."""
    results = [result for result in evaluation.results if standings(result.groups)]
    row = _most_harmed_first(results, evaluation.group)[0] if results else ()
    if not any(own.is_harmed or evaluation.group for own in row):
        return
    shares = results[-1].groups[row[-1].name]
    bars = [
        Bar(label, own, share(own), True, row[-1].target)
        for step, label in FUNNEL_STEPS.items()
        if (own := shares[step]) is not None
    ]
    if not bars:
        return
    for result, (_, exposure, target) in zip(results, row, strict=True):
        label = f"Exposure, {names[result.name]}" if len(evaluation.results) > 1 else "Exposure"
        bars.append(Bar(label, exposure, share(exposure), result is evaluation.baseline, target))
    yield funnel_chart(f"{row[-1].name} ({evaluation.by})", bars, shares["interactions"] is not None)


def funnel_chart(name: str, bars: Sequence[Bar], has_interactions: bool) -> BarChart:
    caption = "The upright mark is the group's target."
    if has_interactions:
        caption += (
            " Past interactions are the clicks, ratings or purchases that the recommender learnt from. A "
            "fall at that step was in the data, and a later one comes from the recommender."
        )
    group = BarGroup(name, f"target {share(bars[-1].target)}", bars)
    return BarChart([group], "The group's share at each step", caption)


def _most_harmed_first(results: Sequence[Result], asked: str | None) -> list[Sequence[Standing]]:
    """Each group in every result. Its worst one counts, so that a group that was helped stays in view."""
    columns = (
        [Standing(name, row["exposure"] or 0, row["target"] or 0) for name, row in result.groups.items()]
        for result in results
    )
    rows = zip(*columns, strict=True)  # by place, since files may spell a label differently
    return sorted(rows, key=lambda row: (row[-1].name != asked, -max(own.harm for own in row), row[-1].gap))


def _table(rows: Sequence[Sequence[Standing]], labels: Sequence[str]) -> PageTable:
    """With more than two sets of lists there is no one gap to show."""
    has_gap, cells = len(labels) <= 2, []
    for row in rows:
        now = row[-1]
        gap = [
            Cell(POINTS.figure(now.gap, signed=True).replace("-", "−")),
            Cell(f"{now.ratio:,.1%}" if now.target else MISSING, "bad" if now.is_harmed else "plain"),
        ]
        shares = (Cell(share(own.exposure)) for own in row)
        cells.append([Cell(now.name), Cell(share(now.target)), *shares, *gap * has_gap])
    last = f" ({labels[-1]})" if labels[-1] else ""
    gaps = [f"Gap in points{last}", f"Part of target{last}"] * has_gap
    return PageTable(["Group", "Target", *(label or "Received" for label in labels), *gaps], cells)
