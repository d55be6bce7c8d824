"""The pages of the commands, as the app shows them."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from rich.console import Console
from rich.text import Text

from provfair_cli.render.page import Cell, Element, Heading, Line, Page, PageTable
from provfair_cli.render.terminal import draw, styled
from provfair_cli.tui.state.labels import without_flags
from provfair_cli.tui.styling.text import ACCENT, MUTED, lines, plain

_GAP, _MAX_LABEL_WIDTH = 2, 30


def page_text(page: Page, width: int) -> Text:
    """A page as the command line draws it, with options named as in the forms."""
    drawn = io.StringIO()
    console = Console(
        file=drawn,
        width=max(width, 20),
        height=1,
        force_terminal=True,
        color_system="standard",
        legacy_windows=False,
    )
    draw([replace(e, text=without_flags(e.text)) if isinstance(e, Line) else e for e in page], console)
    return Text.from_ansi(drawn.getvalue().rstrip("\n"))


def heading(title: str, width: int) -> Text:
    text = plain(title, f"bold {ACCENT}")
    text.truncate(width, overflow="ellipsis")
    return Text.assemble(text, (f" {'─' * width}"[: width - text.cell_len], MUTED))


def sections(pages: Mapping[str, Page], width: int) -> Text:
    """Each page that has something on it, under its title."""
    parts = [lines(heading(title, width), page_text(page, width)) for title, page in pages.items() if page]
    return Text("\n\n").join(parts)


def searched(page: Page, wanted: str) -> list[Element]:
    """The rows that hold a text, in any case. With no text, the whole page."""
    if not wanted:
        return list(page)

    def holds(text: str) -> bool:
        return wanted.casefold() in text.casefold()

    tables = [replace(e, rows=list(_rows_with(e, holds))) for e in page if isinstance(e, PageTable)]
    found: list[Element] = [table for table in tables if table.rows]
    return found if tables else [e for e in page if isinstance(e, Line | Heading) and holds(e.text)]


def _rows_with(table: PageTable, holds: Callable[[str], bool]) -> Iterator[Sequence[Cell]]:
    is_kept = False
    for row in filter(None, table.rows):
        is_kept = any(holds(cell.text) for cell in row) or (is_kept and row[0].text.startswith("·"))
        if is_kept:  # A row that starts with a dot belongs to the one above.
            yield row


def table_lines(table: PageTable, room: int) -> tuple[Text, Callable[[int], Text]]:
    """The headings, and each row on one line, for a cursor to move through. Rows are made when in sight.

    A number is never cut short: a table that is too wide loses its intervals, and then its last columns.
    """
    columns = [[row[column] for row in table.rows] for column in range(len(table.headings))]
    suffixes = [max((len(cell.suffix) + 1 for cell in cells if cell.suffix), default=0) for cells in columns]
    widths = [
        max(plain(text).cell_len for text in (title, max((cell.text for cell in cells), key=len, default="")))
        for title, cells in zip(table.headings, columns, strict=True)
    ]

    widths[: table.labels] = [min(width, _MAX_LABEL_WIDTH) for width in widths[: table.labels]]
    if sum(widths) + sum(suffixes) + _GAP * (len(widths) - 1) > room and len(widths) > table.labels + 1:
        kept = len(widths) - (not any(suffixes))
        rows = [[replace(cell, suffix="") for cell in row[:kept]] for row in table.rows]
        return table_lines(replace(table, headings=table.headings[:kept], rows=rows), room)

    def line(cells: Sequence[Cell]) -> Text:
        texts = list(map(styled, cells))
        for column, (cell, text, width) in enumerate(zip(cells, texts, widths, strict=True)):
            text.pad_left(0 if column < table.labels else width - plain(cell.text).cell_len)
            text.truncate(width + suffixes[column], overflow="ellipsis", pad=True)
        return Text(" " * _GAP).join(texts)

    return line([Cell(title, "strong") for title in table.headings]), lambda place: line(table.rows[place])
