"""Plain text for a terminal, without Rich: escaping what comes from users' files, and counting lines."""

import re
import textwrap

from provfair_cli.render.page import SCREEN_COLUMNS

# Control characters, line separators, and the marks that reverse the direction of what follows.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""The text with its control characters escaped, so that a terminal does not act on them.

    >>> print(printable("a\x1b[31m\n"))
    a\x1b[31m\n
    """
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def lines_taken(text: str, indent: int = 0) -> int:
    """On a standard screen, wrapped at words."""
    return len(textwrap.wrap(printable(text), SCREEN_COLUMNS - indent, break_on_hyphens=False)) or 1
