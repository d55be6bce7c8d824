"""The two themes, and text that is safe to draw."""

import io

from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.terminal_theme import TerminalTheme
from rich.text import Text
from textual.color import Color
from textual.filter import LineFilter
from textual.theme import Theme

from provfair_cli.render.page import Page
from provfair_cli.render.plain import printable
from provfair_cli.render.terminal import draw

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

# Pages are drawn in a terminal's named colours, which `palette` points at a theme's.
ACCENT, QUIET = "blue", "bright_black"


def palette(theme: Theme) -> TerminalTheme:
    def rgb(*colors: str | None) -> list[tuple[int, int, int]]:
        return [Color.parse(color or "").rgb for color in colors]

    hues = rgb(theme.error, theme.success, theme.warning, theme.primary, theme.accent, theme.primary)
    back, quiet, fore = rgb(theme.background, theme.secondary, theme.foreground)
    return TerminalTheme(back, fore, [back, *hues, fore], [quiet, *hues, fore])


class AlwaysStyled(LineFilter):
    """A plot that has no size yet draws lines with no style, on which Textual's NO_COLOR filter crashes."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(text, style or Style.null()) for text, style, _ in segments]


def plain(text: str, style: str = "") -> Text:
    """Users' text, with no markup or escape left active."""
    return Text.assemble((printable(text), style))  # Textual would read a whole text's colour as CSS


def fitted(text: str, width: int, style: str = "") -> Text:
    """`plain`, padded or cut to a width."""
    shown = plain(text, style)
    shown.truncate(width, overflow="ellipsis", pad=True)
    return shown


def shortened(path: str, width: int) -> str:
    """A long text without its start, since a path ends in what matters."""
    return path if len(path) <= width else "…" + path[1 - width :]


def lines(*rows: Text) -> Text:
    return Text("\n").join(rows)


def page_text(page: Page, width: int) -> Text:
    """A page as the command line draws it."""
    drawn = io.StringIO()
    console = Console(
        file=drawn,
        width=max(width, 20),
        height=1,
        force_terminal=True,
        color_system="standard",
        legacy_windows=False,
    )
    draw(page, console)
    return Text.from_ansi(drawn.getvalue().rstrip("\n"))
