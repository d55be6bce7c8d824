"""Users' text, kept as text."""

import re

# Control characters, line separators, and the marks that reverse the direction of what follows.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""Text in which nothing can steer a terminal.

    >>> print(printable("a\x1b[31m\n"))
    a\x1b[31m\n
    """
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text)
