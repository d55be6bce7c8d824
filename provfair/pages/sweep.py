"""A sweep as a page with a scatter plot made of characters, and as rows for a spreadsheet."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from provfair.core.text import count, first_few
from provfair.core.units import PERCENT, Unit
from provfair.metrics.registry import METRICS
from provfair.pages.page import MISSING, Cell, Element, Heading, Line, Page, PageTable, Verbatim
from provfair.pages.verdict import scope, unprotected
from provfair.pipeline.plan import value_text
from provfair.pipeline.workspace import NDCG, SCORE_KEPT
from provfair.sweeps.result import DEVIATION, TEST, Point, Sweep, column_of

FRONT, OTHER, CHOSEN = "●", "○", "◆"
_LIMIT = "┊"
_COLUMNS, PLOT_ROWS = 59, 13
_LABEL_WIDTH = 5

_ROWS_NAMED = 12
_FEWEST_PLOT_ROWS, _FEWEST_SETTINGS = 5, 5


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
    least = min(gaps) if not METRICS[sweep.against.rpartition(".")[2]].concerns_groups else 0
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


def sweep_page(sweep: Sweep, verdict_first: bool = False) -> Page:
    return _page(sweep, len(sweep.points), PLOT_ROWS, verdict_first=verdict_first, with_deviations=True)


def brief_sweep_pages(sweep: Sweep, room: int) -> Iterator[Page]:
    """To fit in `room` lines the plot shrinks and goes, and then the settings that matter least."""
    n_points = len(sweep.points)
    return chain(
        [sweep_page(sweep)],
        (_page(sweep, n_points, rows) for rows in range(PLOT_ROWS, _FEWEST_PLOT_ROWS - 1, -2)),
        (_page(sweep, most, 0) for most in range(min(n_points, max(room, 0)), _FEWEST_SETTINGS, -1)),
        [_page(sweep, _FEWEST_SETTINGS, 0)],
    )


def _page(
    sweep: Sweep, most: int, plot_rows: int, verdict_first: bool = False, with_deviations: bool = False
) -> Page:
    title = f"{metric_label(sweep.against)} and {objective_label(sweep)} in the top {sweep.k}, {scope(sweep)}"
    body: list[Element] = [Heading(title), points_table(sweep, most)]
    left_out = [count(rest, "more setting")] if (rest := len(sweep.points) - most) > 0 else []
    if len(sweep.seeds) > 1 and with_deviations:
        body.append(_deviations_table(sweep))
    elif len(sweep.seeds) > 1:
        left_out.append("the deviations")
    legend = table_legend(sweep)
    if len(sweep.points) > 1 and sweep.front:
        if plot_rows:
            body.append(Verbatim(frontier_text(sweep, plot_rows)))
        else:
            left_out.append("the plot")
    if left_out:
        legend += f" For {' and '.join(left_out)}, add --all."
    body += [Line(text, "faint") for text in (legend, *notes_of(sweep))]
    verdict = [*_verdict(sweep), *(Line(note, "warning") for note in sweep.notes)]
    return verdict + body if verdict_first else body + verdict


def points_table(sweep: Sweep, most: int) -> PageTable:
    """If not all fit, the chosen setting stays, and then those on the front."""
    kept = sorted(
        enumerate(sweep.points, 1), key=lambda pair: (pair[1] is not sweep.chosen, not pair[1].on_front)
    )
    varied, columns = _varied(sweep), _columns(sweep)
    options = [name.partition(".")[2] for name in varied]
    names = [option if options.count(option) == 1 else n for n, option in zip(varied, options, strict=True)]
    rows = []
    for index, point in sorted(kept[:most], key=lambda pair: pair[0]):
        mark = "!" if point.failure else FRONT if point.on_front else OTHER
        row = [Cell(f"{mark} {index}", "strong" if point.on_front else "plain")]
        row += [Cell(value_text(point.settings.get(name, MISSING))) for name in varied]
        if sweep.rules:
            row.append(_gate_cell(sweep, point))
        for metric, of_test in columns:
            row.append(Cell(column_unit(metric).text((point.test if of_test else point.metrics).get(metric))))
        rows.append(row)
    labels = ["#", *names, "Gate"] if sweep.rules else ["#", *names]
    return PageTable(labels + [_heading(*column) for column in columns], rows, labels=len(labels))


def headline(sweep: Sweep) -> str:
    if sweep.chosen is None:
        return f"No setting meets {' and '.join(rule.text for rule in sweep.rules)}."
    name = f"Setting {sweep.points.index(sweep.chosen) + 1}"
    if sweep.test_failures:
        return f"{name} was chosen, and on the test split it {' and '.join(sweep.test_failures)}."
    rules = " and ".join(rule.text for rule in sweep.rules)
    best = "is the most accurate" if sweep.objective == NDCG else "keeps the most score"
    return f"{name} {best} of those that meet {rules}."


def notes_of(sweep: Sweep) -> Iterator[str]:
    """Each failure and note once, with the rows that it is about unless it is about all."""
    rows_of: dict[str, list[int]] = {}
    for index, point in enumerate(sweep.points, 1):
        for text in [f"Could not be run. {point.failure}"] if point.failure else point.notes:
            rows_of.setdefault(text, []).append(index)
    for text, rows in rows_of.items():
        named = first_few([str(row) for row in rows], _ROWS_NAMED)
        yield text if len(rows) == len(sweep.points) else f"#{named}: {text}"


def sweep_records(sweep: Sweep) -> list[dict[str, Any]]:
    """A row for each setting: its values, its verdict, the metrics for choosing it, then its test metrics."""
    names = dict.fromkeys(name for point in sweep.points for name in point.settings)
    records = []
    for point in sweep.points:
        record = {name: point.settings.get(name) for name in names} | {"on_front": point.on_front}
        if sweep.rules:
            record |= {"passed": point.passed, "chosen": point is sweep.chosen}
        records.append(record | {"failure": point.failure, "command": point.command, **point.columns})
    return records


def _varied(sweep: Sweep) -> list[str]:
    names = dict.fromkeys(name for point in sweep.points for name in point.settings)
    varied = [name for name in names if len({point.settings.get(name) for point in sweep.points}) > 1]
    return varied or list(names)


def _columns(sweep: Sweep) -> Sequence[tuple[str, bool]]:
    """Each column's metric, and whether it is measured on the final lists and the test split."""
    named = [column_of(rule.attribute, rule.metric) for rule in sweep.rules]
    ruled = [
        (name.removeprefix(TEST).removesuffix(DEVIATION), rule.text.startswith(TEST))
        for name, rule in zip(named, sweep.rules, strict=True)
    ]
    is_several = len(sweep.targets) > 1
    ruled = [(name if is_several else name.rpartition(".")[2], of_test) for name, of_test in ruled]
    each = [column_of(by, "delta_e") for by in sweep.targets] if is_several else ["delta_e"]
    first = each if sweep.against == "delta_e" else [sweep.against, "delta_e"]
    columns = [*((metric, False) for metric in (*first, sweep.objective)), *ruled]
    if is_several and sweep.against == "delta_e":  # Each attribute's ΔE is shown, so omit the worst.
        columns = [column for column in columns if column != ("delta_e", False)]
    on_test = [sweep.against, "ndcg"] if sweep.objective == NDCG else ["ndcg"]
    if not sweep.rules:
        on_test.append("coverage_minority")
    return [
        (metric, of_test)
        for metric, of_test in dict.fromkeys([*columns, *((metric, True) for metric in on_test)])
        if any((p.test if of_test else p.metrics).get(metric) is not None for p in sweep.points)
    ]


def _heading(metric: str, of_test: bool) -> str:
    label = metric_label(metric)
    return f"Test {label}" if of_test and metric != "coverage_minority" else label


def _deviations_table(sweep: Sweep) -> PageTable:
    """A table of its own, since means and deviations together would not fit a terminal."""
    columns, rows = _columns(sweep), []
    for index, point in enumerate(sweep.points, 1):
        rows.append([Cell(str(index))])
        for metric, of_test in columns:
            value = (point.test_deviations if of_test else point.deviations).get(metric)
            rows[-1].append(Cell(column_unit(metric).of_change.text(value)))
    return PageTable(["Standard deviation", *(_heading(*column) for column in columns)], rows)


def _gate_cell(sweep: Sweep, point: Point) -> Cell:
    if point is sweep.chosen:
        return Cell("✓ best", "good")
    return Cell("✓", "good") if point.passed else Cell("✗", "bad")


def table_legend(sweep: Sweep) -> str:
    sentences = [f"{FRONT} is on the Pareto front: no other is both fairer and better."]
    if sweep.objective == NDCG:
        sentences.append("Settings are compared on the validation split, not on test.")
    if ("coverage_minority", True) in _columns(sweep):
        sentences.append("Min. cov. is the share of the minority's items that appear in a list.")
    if len(sweep.seeds) > 1:
        sentences.append(f"Metrics are means over {len(sweep.seeds)} seeds.")
        if sweep.rules:
            sentences.append("A setting must pass with every seed.")
    if fixed := [name for name in sweep.points[0].settings if name not in _varied(sweep)]:
        values = (f"{name}={value_text(sweep.points[0].settings[name])}" for name in fixed)
        sentences.append(f"Fixed: {', '.join(values)}.")
    return " ".join(sentences)


def _verdict(sweep: Sweep) -> Iterator[Element]:
    if not sweep.rules:
        return
    if sweep.chosen is None:
        yield Heading(f"✗ {headline(sweep)}", "bad")
        yield Line("Try other values with --vary. With rerank.method=balance, lists meet the target itself.")
        return
    if sweep.test_failures:
        yield Heading(f"✗ {headline(sweep)}", "bad")
        yield Line("No other setting is tried in its place, since the test split must not choose.")
        return
    yield Heading(f"✓ {headline(sweep)}", "good")
    yield from (Line(text, "warning") for text in unprotected(sweep))
    seed = f", with the first of the {len(sweep.seeds)} seeds" if len(sweep.seeds) > 1 else ""
    yield Line(f"This pipeline makes its lists and checks them{seed}:")
    yield Verbatim(sweep.chosen.command)
