"""Rich text that is safe to draw, whatever a user's ids and labels hold."""

import io

from rich.console import Console
from rich.text import Text

from provfair_cli.render.page import Page
from provfair_cli.render.plain import printable
from provfair_cli.render.terminal import draw

# Pages are drawn in a terminal's named colours, which `themes.palette` maps to the theme's.
ACCENT, MUTED = "blue", "bright_black"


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
