"""A sweep's points as a scatter plot made of characters."""

from collections.abc import Mapping, Sequence

from provfair.core.units import PERCENT, Unit
from provfair.metrics.registry import METRICS
from provfair.pipeline.frontier import NDCG, SCORE_KEPT
from provfair.sweeps.result import Point, Sweep, column_of

FRONT, OTHER, CHOSEN = "●", "○", "◆"
_LIMIT = "┊"
_COLUMNS, PLOT_ROWS = 59, 13
_LABEL_WIDTH = 5


def metric_label(column: str) -> str:
    attribute, _, metric = column.rpartition(".")
    return "Score kept" if metric == SCORE_KEPT else f"{METRICS[metric].short_label} {attribute}".strip()


def column_unit(column: str) -> Unit:
    return PERCENT if column == SCORE_KEPT else METRICS[column.rpartition(".")[2]].unit


def objective_label(sweep: Sweep) -> str:
    return "validation NDCG" if sweep.objective == NDCG else "score kept"


def plotted(sweep: Sweep) -> list[tuple[int, Point, float, float]]:
    """Each measured point with its row number, unfairness and objective. Those that matter most lead."""
    points = [
        (index, point, point.metrics[sweep.against], point.metrics[sweep.objective])
        for index, point in enumerate(sweep.points, 1)
        if None not in (point.metrics.get(sweep.against), point.metrics.get(sweep.objective))
    ]
    return sorted(points, key=lambda each: (each[1] is not sweep.chosen, not each[1].on_front))


def limit_of(sweep: Sweep) -> float | None:
    """The most unfairness that the gate allows, where a rule gives it as a number."""
    on_axis = (r for r in sweep.rules if sweep.against in (r.metric, column_of(r.attribute, r.metric)))
    rules = (rule for rule in on_axis if rule.factor is None and "<" in rule.comparison)
    return min((rule.constant for rule in rules), default=None)


def frontier_text(sweep: Sweep, n_rows: int = PLOT_ROWS) -> str:
    """Up is better and left is fairer. A point has its row number beside it, where there is room."""
    points, limit = plotted(sweep), limit_of(sweep)
    gaps = [gap for _, _, gap, _ in points]
    # A disparity can reach 0. Concentration cannot, so its axis spans only the points.
    least = min(gaps) if METRICS[sweep.against.rpartition(".")[2]].family != "disparity" else 0
    span = (max(gaps) - least) or 1
    objectives = [objective for *_, objective in points]
    low, high = min(objectives), max(objectives)
    cells = [[" "] * (_COLUMNS + _LABEL_WIDTH) for _ in range(n_rows)]

    placed = []
    for index, point, gap, objective in points:
        row = cells[round((high - objective) / ((high - low) or 1) * (n_rows - 1))]
        column = round((gap - least) / span * (_COLUMNS - 1))
        if row[column] == " ":
            row[column] = CHOSEN if point is sweep.chosen else FRONT if point.on_front else OTHER
            placed.append((row, column + 1, str(index)))
    for row, start, text in placed:
        if not "".join(row[start : start + len(text)]).strip():
            row[start : start + len(text)] = text

    keys = [f"{CHOSEN} chosen"] if sweep.chosen is not None else []
    if limit is not None and 0 <= limit - least <= span:
        column = round((limit - least) / span * (_COLUMNS - 1))
        for row in cells:
            row[column] = row[column].strip() or _LIMIT
        keys.append(f"{_LIMIT} the gate's limit")
    half, tick = _COLUMNS // 2, column_unit(sweep.against).text
    scale = f"{tick(least) if least else '0':{half - 3}}{tick(least + span / 2):{half}}{tick(least + span)}"
    unit = column_unit(sweep.objective)
    extra = max(unit.places_to_tell((low + high) / 2, end) for end in (low, high))
    marked = {0: high} if low == high else {0: high, n_rows // 2: (low + high) / 2, n_rows - 1: low}
    ticks = {row: unit.text(value, extra=extra) for row, value in marked.items()}
    title = "   ".join([objective_label(sweep), *keys])
    return "\n".join(_framed(cells, ticks, f"{scale} {metric_label(sweep.against)}", title))


def _framed(cells: Sequence[Sequence[str]], ticks: Mapping[int, str], scale: str, title: str) -> list[str]:
    margin = max(map(len, ticks.values()))
    lines = [
        f"{ticks.get(index, ''):>{margin}} {'┤' if index in ticks else '│'}{''.join(row)}".rstrip()
        for index, row in enumerate(cells)
    ]
    half = _COLUMNS // 2
    axis = f"{'':{margin}} └{('┬' + '─' * (half - 1)) * 2}┬"
    return [title, *lines, axis, f"{'':{margin}}  {scale}"]
