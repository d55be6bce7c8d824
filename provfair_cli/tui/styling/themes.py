"""The dark and light themes."""

from rich.segment import Segment
from rich.style import Style
from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.filter import LineFilter
from textual.theme import Theme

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
