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

GROUPS_CHARTED, GROUPS_LISTED = 8, 40
FUNNEL_STEPS = {"catalog": "Catalog", "interactions": "Past interactions"}


def group_blocks(evaluation: Evaluation, names: Mapping[str, str]) -> Iterator[Block]:
    """`evaluation` is of one attribute."""
    results, order = evaluation.results, _most_harmed_first(evaluation)
    if not order:
        yield Line("No recommended item has a known group.")
        return
    places = {name: place for place, name in enumerate(results[-1].groups)}
    columns = [_in_order(result) for result in results]  # by place, since files may spell a label differently
    rows = {name: [column[places[name]] for column in columns] for name in order[:GROUPS_LISTED]}

    charted = order[:GROUPS_CHARTED]
    caption = "The upright mark is the group's target. A bar that stops short of it got less than its target."
    if len(order) > len(charted):
        charted[-1] = max(order[len(charted) - 1 :], key=lambda name: columns[-1][places[name]].gap)
        rows.setdefault(charted[-1], [column[places[charted[-1]]] for column in columns])
        caption += f" Of {len(order):,} groups, these are the worst off, and last the best off."
    labels = [names[result.name] if len(results) > 1 else "" for result in results]
    groups = []
    for name in charted:
        bars = [
            Bar(label, own.exposure, share(own.exposure), evaluation.has_baseline and not place)
            for place, (label, own) in enumerate(zip(labels, rows[name], strict=True))
        ]
        groups.append(BarGroup(name, f"target {share(rows[name][-1].target)}", rows[name][-1].target, bars))
    yield BarChart(groups, "Share of exposure", caption)
    yield _table(rows, labels)
    if (rest := len(order) - len(rows)) > 0:
        yield Line(f"The table leaves out {count(rest, 'better-off group')}.", "faint")


def funnel_blocks(evaluation: Evaluation, names: Mapping[str, str]) -> Iterator[Block]:
    """The group that was asked about, or that some set of lists harms most."""
    results = evaluation.results
    worst = [own[0] for result in results if (own := standings(result.groups, evaluation.group))]
    subject = max(worst, key=lambda own: own.harm, default=None)
    if subject is None or not (subject.is_harmed or evaluation.group):
        return
    place = next(list(own.groups).index(subject.name) for own in results if subject.name in own.groups)
    rows = [list(result.groups.values())[place] for result in results]
    steps = {label: value for step, label in FUNNEL_STEPS.items() if (value := rows[-1][step]) is not None}
    if not steps:
        return
    bars = [Bar(label, value, share(value), muted=True) for label, value in steps.items()]
    for result, row in zip(results, rows, strict=True):
        label = f"Exposure, {names[result.name]}" if len(results) > 1 else "Exposure"
        bars.append(Bar(label, row["exposure"] or 0, share(row["exposure"])))
    name = f"{subject.name} ({evaluation.by})"
    yield funnel_chart(name, subject.target, bars, has_interactions=rows[-1]["interactions"] is not None)


def funnel_chart(name: str, target: float, bars: Sequence[Bar], has_interactions: bool) -> BarChart:
    caption = "The group's share at each step, against its target (the upright mark)."
    if has_interactions:
        caption += (
            " A fall from the catalog to past interactions is in the data that the recommender learnt from. "
            "A later fall comes from the recommender."
        )
    group = BarGroup(name, f"target {share(target)}", target, bars)
    return BarChart([group], "The group's share of each step", caption)


def _in_order(result: Result) -> list[Standing]:
    return [Standing(name, row["exposure"] or 0, row["target"] or 0) for name, row in result.groups.items()]


def _most_harmed_first(evaluation: Evaluation) -> list[str]:
    """In any set of lists, so that a group that was helped stays in view. A group asked about leads."""
    if not any(standings(result.groups) for result in evaluation.inputs):
        return []
    rows = zip(*map(_in_order, evaluation.results), strict=True)
    ranks = {row[-1].name: (-max(own.harm for own in row), row[-1].gap) for row in rows}
    return sorted(ranks, key=lambda name: (name != evaluation.group, ranks[name]))


def _table(rows: Mapping[str, Sequence[Standing]], labels: Sequence[str]) -> PageTable:
    """With several inputs there is no one gap to show."""
    has_gap = len(labels) <= 2
    last = f", {labels[-1]}" if labels[-1] else ""
    cells = []
    for name, row in rows.items():
        now = row[-1]
        gap = [
            Cell(POINTS.figure(now.gap, signed=True).replace("-", "−")),
            Cell(f"{now.ratio:,.0%}" if now.target else MISSING, "bad" if now.is_harmed else "plain"),
        ]
        cells.append([Cell(name), Cell(share(now.target)), *(Cell(share(own.exposure)) for own in row)])
        cells[-1] += gap * has_gap
    gaps = [f"Gap in percentage points{last}", f"Part of target{last}"] * has_gap
    return PageTable(["Group", "Target", *(label or "Received" for label in labels), *gaps], cells)
