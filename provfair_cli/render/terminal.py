"""Pages in a terminal, and an evaluation cut to fit one screen."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import IO, NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from provfair.core.spelling import in_shell, spelled
from provfair.core.text import count, printable
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.findings import Priority
from provfair.evaluation.summary import Summary, summarize
from provfair.metrics.registry import METRICS
from provfair.pages.evaluation import (
    MARK,
    interval_caveat,
    is_measured,
    metrics_table,
    title,
    value_cell,
)
from provfair.pages.page import (
    SCREEN_COLUMNS,
    SCREEN_LINES,
    Cell,
    Element,
    Heading,
    Line,
    Page,
    PageTable,
    Tone,
    Verbatim,
    lines_taken,
)
from provfair.pages.verdict import (
    brief_verdict_elements,
    key_groups_table,
    slice_elements,
    target_and_exposures,
)

STYLES: dict[Tone, str] = {
    "plain": "",
    "strong": "bold",
    "faint": "dim",
    "good": "green",
    "bad": "red",
    "warning": "yellow",
}
_GAP = 2
_MAX_TEXT_WIDTH = 32

_KEY_METRICS = (
    "delta_e",
    "clicks_per_list",
    "revenue_per_list",
    "slices_on_target",
    "ndcg",
    "exposure_ratio",
    "unlabelled_exposure",
    "providers_shown",
    "provider_gini",
    "coverage",
    "top_provider_share",
)
_MOST_COLUMNS = 3
_MUCH_UNLABELLED = 0.01


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit 1, which is kept for a failed gate


def console_for(file: IO[str], width: int | None = None) -> Console:
    return _Console(file=file, width=width, markup=False, highlight=False, emoji=False)


def draw(page: Page, console: Console) -> None:
    for is_spaced, element in _spaced(page):
        console.line(is_spaced)
        match element:
            case Heading(text, tone):
                _print_text(Text(printable(text), f"bold {STYLES[tone]}"), console)
            case Line(text, tone):
                _print_text(Text(printable(text), STYLES[tone]), console)
            case Verbatim(text):
                console.print(Text("\n".join(map(printable, text.split("\n")))), soft_wrap=True)
            case PageTable():
                for index, columns in enumerate(_column_sets(element, console.width)):
                    console.line(bool(index))
                    console.print(_table(element, columns, console.width), soft_wrap=True)


def fitted(pages: Iterable[Page], room: int) -> Page:
    """The first of these pages that fits in so many lines of a standard screen, or else the last."""
    for page in pages:
        if height(page) <= room:
            break
    return page


def height(page: Page) -> int:
    """How many lines it takes on a standard screen."""
    n_lines = 0
    for is_spaced, element in _spaced(page):
        if isinstance(element, PageTable):
            tables = (
                _table(element, columns, SCREEN_COLUMNS) for columns in _column_sets(element, SCREEN_COLUMNS)
            )
            n_lines += sum(table.plain.count("\n") + 2 for table in tables) - 1
        elif isinstance(element, Verbatim):
            n_lines += sum(map(lines_taken, element.text.split("\n")))
        else:
            n_lines += lines_taken(element.text)
        n_lines += is_spaced
    return n_lines


def fits_width(table: PageTable) -> bool:
    return len(list(_column_sets(table, SCREEN_COLUMNS))) == 1


def _spaced(page: Page) -> Iterator[tuple[bool, Element]]:
    """Each element, and whether an empty line goes before it. Lines stay with what they follow."""
    for previous, element in zip([None, *page], page, strict=False):
        is_attached = isinstance(element, Line) and not isinstance(previous, Verbatim)
        is_attached |= isinstance(element, PageTable) and isinstance(previous, Heading)
        yield not (is_attached or previous in (None, Line(""))), element


def _print_text(text: Text, console: Console) -> None:
    """A terminal wraps at words. A log keeps each line whole, for grep."""
    console.print(text, soft_wrap=not console.is_terminal)


def styled(cell: Cell) -> Text:
    return Text.assemble(
        (printable(cell.text), STYLES[cell.tone]), (f" {cell.suffix}" if cell.suffix else "", "dim")
    )


def _column_sets(table: PageTable, width: int) -> Iterator[list[int]]:
    """As many columns at a time as fit, since a number must never be cut short."""
    widest = (max(text.cell_len for text in _column(table, column)) for column in range(len(table.headings)))
    widths = [min(cells, _MAX_TEXT_WIDTH) + _GAP for cells in widest]
    columns = labels = list(range(table.labels))
    for column in range(table.labels, len(widths)):
        if columns != labels and sum(widths[c] for c in columns) + widths[column] > width + _GAP:
            yield columns
            columns = labels
        columns = [*columns, column]
    yield columns


def _column(table: PageTable, column: int) -> list[Text]:
    """The heading and the cells. Numbers are right-aligned, whatever suffix follows them."""
    cells = [row[column] if row else Cell("") for row in table.rows]
    heading = Text(printable(table.headings[column]))
    if column < table.labels:
        return [heading, *map(styled, cells)]
    suffix = max((cell_len(cell.suffix) + 1 for cell in cells if cell.suffix), default=0)
    numbers = max((cell_len(printable(cell.text)) for cell in cells), default=0)
    edge = max(numbers, min(heading.cell_len, _MAX_TEXT_WIDTH) - suffix)
    texts = [Text(" " * (edge - cell_len(printable(cell.text)))) + styled(cell) for cell in cells]
    return [Text(" " * (edge - heading.cell_len)) + heading, *texts]


def _table(table: PageTable, columns: Sequence[int], width: int) -> Text:
    """Text that is too long for its column goes on in the next line."""
    texts = [_column(table, column) for column in columns]
    most = _MAX_TEXT_WIDTH if columns[-1] >= table.labels else width
    widths = [min(max(text.cell_len for text in cells), most) for cells in texts]
    while sum(widths) + _GAP * (len(widths) - 1) > width and max(widths[: table.labels], default=0) > _GAP:
        widths[widths.index(max(widths[: table.labels]))] -= 1
    lines = []
    for number, row in enumerate(zip(*texts, strict=True)):
        for parts in zip_longest(*map(_folded, row, widths), fillvalue=Text()):
            padded = (part + " " * (size - part.cell_len) for part, size in zip(parts, widths, strict=True))
            line = Text(" " * _GAP).join(padded)
            line.rstrip()
            line.stylize("" if number else "bold underline")
            lines.append(line)
    return Text("\n").join(lines)


def _folded(text: Text, width: int) -> Iterable[Text]:
    return [text] if text.cell_len <= width else text.wrap(Console(), width, overflow="fold")


class _Detail(NamedTuple):
    """The most rows of each kind. `asides` are sentences that only repeat a table, or advise."""

    groups: int
    metrics: int
    slices: int
    failures: int
    asides: bool


_LEVELS = (
    _Detail(12, 6, 6, 3, True),
    _Detail(10, 6, 6, 3, False),
    _Detail(8, 5, 6, 2, False),
    _Detail(7, 5, 5, 1, False),
    _Detail(7, 4, 4, 1, False),
    _Detail(5, 4, 3, 1, False),
    _Detail(5, 3, 3, 1, False),
    _Detail(4, 2, 2, 1, False),
)


def brief_page(evaluation: Evaluation, room: int = SCREEN_LINES) -> Page:
    """As much as fits in `room` lines. Notes, caveats and the rules' metrics stay even if they do not."""
    summary = summarize(evaluation)
    return fitted((list(_elements(summary, detail)) for detail in _LEVELS), room)


def key_metrics_table(summary: Summary, most: int = 6) -> PageTable:
    """`most` metrics, and any others that a rule names."""
    return metrics_table(summary, _key_metrics(summary, most), _by_attribute(summary))


def _elements(summary: Summary, detail: _Detail) -> Iterator[Element]:
    results = summary.evaluation.results
    yield Heading(title(summary.evaluation))
    if len(results) > _MOST_COLUMNS:
        yield _systems_table(summary, detail)
    else:
        if summary.attributes:
            yield key_groups_table(summary, detail.groups)
        yield key_metrics_table(summary, detail.metrics)
    yield Line(_brief_legend(summary), "faint")
    if detail.asides and (reason := results[-1].null_reasons.get("ndcg")):
        yield Line(f"No accuracy: {spelled(reason, in_shell)}.", "faint")
    yield from (Line(note, "warning") for note in summary.notes(with_reasons=False))
    yield from slice_elements(summary, summary.worst_first[:1], detail.slices, detail.failures)
    yield Line("")
    last = Priority.ASIDE if detail.asides else Priority.EXPOSURE
    yield from brief_verdict_elements(summary, detail.failures, last)


def _ruled(summary: Summary) -> list[str]:
    return [check.rule.metric for check in summary.checks if check.rule.metric in METRICS]


def _by_attribute(summary: Summary) -> list[str]:
    """The metrics that get a row for each attribute. Of the others, the worst is shown."""
    return ["delta_e", *_ruled(summary)]


def _key_metrics(summary: Summary, most: int) -> list[str]:
    """Those that matter most come first."""
    results = summary.evaluation.results
    measured = [name for name in _KEY_METRICS if is_measured(name, results)]
    if all((result.metrics["unlabelled_exposure"] or 0) < _MUCH_UNLABELLED for result in results):
        measured = [name for name in measured if name != "unlabelled_exposure"]
    return list(dict.fromkeys([*measured[:1], *_ruled(summary), *measured[:most]]))


def _brief_legend(summary: Summary) -> str:
    results = summary.evaluation.results
    if len(results) > 2:
        return f"{MARK} differs significantly from {summary.names[results[0].name]}. --all shows more."
    last, experiment = results[-1], summary.evaluation.experiment
    size = sum(experiment.sizes.values()) if experiment else (last.interval_unit == "user" and last.users)
    units = count(size or last.lists, last.interval_unit)
    mark = f"; {MARK} is significant" if len(results) > 1 else ""
    return f"95% intervals over {units}{interval_caveat(results)}{mark}. --all shows more."


def _systems_table(summary: Summary, detail: _Detail) -> PageTable:
    """A row for each result, as they are too many for columns, with each attribute's most harmed group."""
    results, checked = summary.evaluation.results, {check.result for check in summary.checks}
    indent = "  " if checked else ""

    def label(name: str) -> Cell:
        if name in summary.failing:
            return Cell(f"✗ {summary.names[name]}", "bad")
        return Cell(("✓ " if name in checked else indent) + summary.names[name])

    # Each column has the target first, and then a cell for each result.
    columns = [("Lists", [Cell(f"{indent}Target", "strong"), *map(label, summary.names)])]
    columns += [(groups[0].name, target_and_exposures(groups[0])) for groups in summary.groups.values()]

    # The first result is the reference. If not all the others fit, those that do worst stay.
    others = [result for result in summary.worst_first if result is not results[0]]
    kept = [results[0], *others[: detail.groups + detail.metrics]]
    places = [0] if summary.groups else []
    places += [place for place, result in enumerate(results, 1) if result in kept]

    def table() -> PageTable:
        rows = [[cells[place] for _, cells in columns] for place in places]
        if rest := len(results) - len(kept):
            rows.append([Cell(f"({rest:,} more)", "faint"), *[Cell("")] * (len(columns) - 1)])
        return PageTable([heading for heading, _ in columns], rows)

    for name in _key_metrics(summary, detail.metrics):
        columns.append(
            (METRICS[name].label, [Cell(""), *(value_cell(result, name, "mark") for result in results)])
        )
        if name not in _by_attribute(summary) and not fits_width(table()):
            columns.pop()
    return table()
