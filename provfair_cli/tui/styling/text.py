"""Rich text that is safe to draw, whatever a user's ids and labels hold."""

from rich.text import Text

from provfair_cli.render.plain import printable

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


def bar(part: float, length: int) -> str:
    """A bar to an eighth of a cell, which is empty only for nothing at all.

    >>> bar(0.5, 5), bar(0.0001, 5), bar(0, 5)
    ('██▌', '▏', '')
    """
    cells, eighths = divmod(max(round(part * length * 8), part > 0), 8)
    return "█" * cells + " ▏▎▍▌▋▊▉"[eighths].strip()
