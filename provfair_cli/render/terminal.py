"""Pages in a terminal."""

from collections.abc import Iterator, Sequence
from typing import IO

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from provfair_cli.render.page import Cell, Heading, Line, Page, Sheet, Tone, Verbatim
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
_WIDEST_TEXT = 28


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit 1, which is kept for a failed gate


def console_for(file: IO[str], width: int | None = None) -> Console:
    return _Console(file=file, width=width, markup=False, highlight=False, emoji=False)


def draw(page: Page, console: Console) -> None:
    previous = None
    for part in page:
        if previous is not None and not (isinstance(part, Line) and isinstance(previous, Line | Heading)):
            console.print()
        previous = part
        match part:
            case Heading(text, tone):
                console.print(Text(printable(text), f"bold {STYLES[tone]}"))
            case Line(text, tone):
                # A terminal wraps at words. A log keeps each line whole, for grep.
                console.print(Text(printable(text), STYLES[tone]), soft_wrap=not console.is_terminal)
            case Verbatim(text):
                console.print(Text("\n".join(map(printable, text.split("\n")))), soft_wrap=True)
            case Sheet():
                for place, columns in enumerate(_column_sets(part, console.width)):
                    console.line(bool(place))
                    console.print(_table(part, columns))


def styled(cell: Cell) -> Text:
    return Text.assemble(
        (printable(cell.text), STYLES[cell.tone]), (f" {cell.aside}" if cell.aside else "", "dim")
    )


def _column_sets(sheet: Sheet, width: int) -> Iterator[list[int]]:
    """As many columns at a time as fit, since a number must never be cut short."""
    widths = [_width(sheet, column) + _GAP for column in range(len(sheet.headings))]
    columns = labels = list(range(sheet.labels))
    for column in range(sheet.labels, len(widths)):
        if columns != labels and sum(widths[c] for c in columns) + widths[column] > width + _GAP:
            yield columns
            columns = labels
        columns = [*columns, column]
    yield columns


def _width(sheet: Sheet, column: int) -> int:
    widest = max(cell_len(text.plain) for text in _column(sheet, column))
    return min(widest, _WIDEST_TEXT)


def _column(sheet: Sheet, column: int) -> list[Text]:
    """The heading and the cells. Numbers end in one place, whatever stands after them."""
    cells = [row[column] if row else Cell("") for row in sheet.rows]
    heading = Text(printable(sheet.headings[column]))
    if column < sheet.labels:
        return [heading, *map(styled, cells)]
    aside = max((cell_len(cell.aside) + 1 for cell in cells if cell.aside), default=0)
    numbers = max((cell_len(printable(cell.text)) for cell in cells), default=0)
    edge = max(numbers, min(heading.cell_len, _WIDEST_TEXT) - aside)
    texts = [Text(" " * (edge - cell_len(printable(cell.text)))) + styled(cell) for cell in cells]
    return [Text(" " * (edge - heading.cell_len)) + heading, *texts]


def _table(sheet: Sheet, columns: Sequence[int]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
    headings, *rows = zip(*(_column(sheet, column) for column in columns), strict=True)
    for heading in headings:
        table.add_column(
            heading, overflow="fold", max_width=_WIDEST_TEXT if columns[-1] >= sheet.labels else None
        )
    for row in rows:
        table.add_row(*row)
    return table
