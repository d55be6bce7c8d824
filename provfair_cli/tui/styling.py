"""Themes and styled text for every screen, safe to draw whatever a user's ids and labels hold."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.terminal_theme import TerminalTheme
from rich.text import Text
from textual.color import Color
from textual.filter import LineFilter
from textual.theme import Theme

from provfair.core.text import printable
from provfair.pages.page import Cell, Element, Heading, Line, Page, PageTable
from provfair_cli.render.terminal import draw, styled
from provfair_cli.tui.plan import without_flags

# Pages are drawn in a terminal's named colours, which `palette` maps to the theme's.
ACCENT, MUTED = "blue", "bright_black"

_GAP, _MAX_LABEL_WIDTH = 2, 30

DARK = Theme(
    "provfair-dark",
    primary="#6cb6ff",
    secondary="#8b98a9",
    accent="#d2a8ff",
    success="#6bd68a",
    warning="#f0c262",
    error="#ff8b85",
    foreground="#e2e8f0",
    background="#11161d",
    surface="#1a212b",
    panel="#273140",
    variables={"footer-key-foreground": "#6cb6ff", "block-cursor-foreground": "#11161d"},
)
LIGHT = Theme(
    "provfair-light",
    primary="#0a5cc2",
    secondary="#5b6675",
    accent="#7a3ec8",
    success="#16732f",
    warning="#8a5a00",
    error="#c0222c",
    foreground="#161b22",
    background="#ffffff",
    surface="#f3f5f8",
    panel="#dfe5ec",
    dark=False,
    variables={"footer-key-foreground": "#0a5cc2", "block-cursor-foreground": "#ffffff"},
)


def plain(text: str, style: str = "") -> Text:
    """Users' text, with no markup or escape left active."""
    return Text.assemble((printable(text), style))  # Textual would read a whole text's colour as CSS


def fitted(text: str, width: int, style: str = "") -> Text:
    """`plain`, padded or cut to a width."""
    shown = plain(text, style)
    shown.truncate(width, overflow="ellipsis", pad=True)
    return shown


def shortened(path: str, width: int) -> str:
    """Cut a long path at its start, since the file name matters most."""
    return path if len(path) <= width else "…" + path[1 - width :]


def lines(*rows: Text) -> Text:
    return Text("\n").join(rows)


def bar(part: float, length: int) -> str:
    """A bar to an eighth of a cell, which is empty only for nothing at all.

    >>> bar(0.5, 5), bar(0.0001, 5), bar(0, 5)
    ('██▌', '▏', '')
    """
    cells, eighths = divmod(max(round(part * length * 8), part > 0), 8)
    return "█" * cells + " ▏▎▍▌▋▊▉"[eighths].strip()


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


def palette(theme: Theme) -> TerminalTheme:
    def rgb(*colors: str | None) -> list[tuple[int, int, int]]:
        return [Color.parse(color or "").rgb for color in colors]

    hues = rgb(theme.error, theme.success, theme.warning, theme.primary, theme.accent, theme.primary)
    back, quiet, fore = rgb(theme.background, theme.secondary, theme.foreground)
    return TerminalTheme(back, fore, [back, *hues, fore], [quiet, *hues, fore])


class AlwaysStyled(LineFilter):
    """Gives every segment a style. Textual's NO_COLOR filter crashes on an empty plot's unstyled lines."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(text, style or Style.null()) for text, style, _ in segments]
