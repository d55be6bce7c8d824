"""Pages in a terminal."""

from collections.abc import Iterator, Sequence
from typing import IO

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from provfair_cli.render.page import Cell, Heading, Line, Page, PageTable, Tone, Verbatim
from provfair_cli.render.plain import printable

STYLES: dict[Tone, str] = {
    "plain": "",
    "strong": "bold",
    "faint": "dim",
    "good": "green",
    "bad": "red",
    "warning": "yellow",
}
_GAP = 3
_MAX_TEXT_WIDTH = 32


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit 1, which is kept for a failed gate


def console_for(file: IO[str], width: int | None = None) -> Console:
    return _Console(file=file, width=width, markup=False, highlight=False, emoji=False)


def draw(page: Page, console: Console) -> None:
    previous = None
    for element in page:
        if previous is not None and not (isinstance(element, Line) and isinstance(previous, Line | Heading)):
            console.print()
        previous = element
        match element:
            case Heading(text, tone):
                console.print(Text(printable(text), f"bold {STYLES[tone]}"))
            case Line(text, tone):
                # A terminal wraps at words. A log keeps each line whole, for grep.
                console.print(Text(printable(text), STYLES[tone]), soft_wrap=not console.is_terminal)
            case Verbatim(text):
                console.print(Text("\n".join(map(printable, text.split("\n")))), soft_wrap=True)
            case PageTable():
                for index, columns in enumerate(_column_sets(element, console.width)):
                    console.line(bool(index))
                    console.print(_table(element, columns))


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


def _table(table: PageTable, columns: Sequence[int]) -> Table:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
    headings, *rows = zip(*(_column(table, column) for column in columns), strict=True)
    max_width = _MAX_TEXT_WIDTH if columns[-1] >= table.labels else None
    for heading in headings:
        drawn.add_column(heading, overflow="fold", max_width=max_width)
    for row in rows:
        drawn.add_row(*row)
    return drawn
