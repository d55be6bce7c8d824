"""A sweep's points as a scatter plot made of characters."""

from collections.abc import Sequence

from provfair.pipeline.frontier import NDCG
from provfair.sweeps.result import Point, Sweep

FRONT, OTHER, CHOSEN = "●", "○", "◆"
_LIMIT = "┊"
_COLUMNS, _ROWS = 61, 13
_LABEL_WIDTH = 5


def objective_label(sweep: Sweep) -> str:
    return "validation NDCG" if sweep.objective == NDCG else "score kept"


def plotted(sweep: Sweep) -> list[tuple[int, Point, float, float]]:
    """Each measured point with its row number, ΔE and objective. The ones that matter most come first."""
    points = [
        (index, point, point.metrics["delta_e"], point.metrics[sweep.objective])
        for index, point in enumerate(sweep.points, 1)
        if None not in (point.metrics.get("delta_e"), point.metrics.get(sweep.objective))
    ]
    return sorted(points, key=lambda each: (each[1] is not sweep.chosen, not each[1].on_front))


def limit_of(sweep: Sweep) -> float | None:
    """The most ΔE that the gate allows, where a rule gives it as a number."""
    rules = (r for r in sweep.rules if r.metric == "delta_e" and r.factor is None and "<" in r.comparison)
    return min((rule.constant for rule in rules), default=None)


def frontier_text(sweep: Sweep) -> str:
    """Up is better and left is fairer. A point has its row number beside it, where there is room."""
    points, limit = plotted(sweep), limit_of(sweep)
    widest = max(gap for _, _, gap, _ in points) or 1
    objectives = [objective for *_, objective in points]
    low, high = min(objectives), max(objectives)
    cells = [[" "] * (_COLUMNS + _LABEL_WIDTH) for _ in range(_ROWS)]

    placed = []
    for index, point, gap, objective in points:
        row = cells[round((high - objective) / ((high - low) or 1) * (_ROWS - 1))]
        column = round(gap / widest * (_COLUMNS - 1))
        if row[column] == " ":
            row[column] = CHOSEN if point is sweep.chosen else FRONT if point.on_front else OTHER
            placed.append((row, column + 1, str(index)))
    for row, start, text in placed:
        if not "".join(row[start : start + len(text)]).strip():
            row[start : start + len(text)] = text

    keys = [f"{CHOSEN} chosen"] if sweep.chosen is not None else []
    if limit is not None and 0 <= limit <= widest:
        column = round(limit / widest * (_COLUMNS - 1))
        for row in cells:
            row[column] = row[column].strip() or _LIMIT
        keys.append(f"{_LIMIT} the gate's limit")
    return "\n".join(_framed(cells, low, high, widest, "   ".join([objective_label(sweep), *keys])))


def _framed(cells: Sequence[Sequence[str]], low: float, high: float, widest: float, title: str) -> list[str]:
    marked = {0: high} if low == high else {0: high, _ROWS // 2: (low + high) / 2, _ROWS - 1: low}
    ticks = {row: f"{value:.{4 if high - low > 2e-4 else 6}f}" for row, value in marked.items()}
    margin = max(map(len, ticks.values()))
    lines = [
        f"{ticks.get(index, ''):>{margin}} {'┤' if index in ticks else '│'}{''.join(row)}".rstrip()
        for index, row in enumerate(cells)
    ]
    half = _COLUMNS // 2
    axis = f"{'':{margin}} └{('┬' + '─' * (half - 1)) * 2}┬"
    scale = f"{'':{margin}}  {'0':{half - 3}}{widest / 2:<{half}.4f}{widest:.4f} ΔE"
    return [title, *lines, axis, scale]
