"""Pages in a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import IO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from provfair_cli.render.page import (
    SCREEN_COLUMNS,
    Cell,
    Element,
    Heading,
    Line,
    Page,
    PageTable,
    Tone,
    Verbatim,
)
from provfair_cli.render.plain import lines_taken, printable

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
