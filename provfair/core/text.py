"""Helpers for wording messages."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

_LONGEST_QUOTE = 60

# Control characters, line separators, and the marks that reverse the direction of what follows.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def count(number: int, noun: str) -> str:
    """A number with its noun.

    >>> count(1, "user"), count(6039, "user")
    ('1 user', '6,039 users')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(value: object, longest: int | None = _LONGEST_QUOTE) -> str:
    """A user's value in quotes, with control characters escaped and a long one cut short."""
    text = str(value)
    return repr(text if longest is None or len(text) <= longest else text[:longest] + "…")


def sample(values: Iterable[object], most: int = 5) -> str:
    """The first few values, quoted.

    >>> sample("abc", most=2)
    "'a', 'b', …"
    """
    return first_few(map(quoted, values), most)


def first_few(texts: Iterable[str], most: int) -> str:
    """The texts joined, with an ellipsis in place of those after the first `most`."""
    first = list(islice(texts, most + 1))
    return ", ".join(first if len(first) <= most else [*first[:most], "…"])


def suggestion(word: str, known: Iterable[str]) -> str:
    """A "Did you mean" sentence with the closest known word, or an empty string."""
    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean {quoted(nearest[0])}?" if nearest else ""


def printable(text: str) -> str:
    r"""The text with its control characters escaped, so that a terminal does not act on them.

    >>> print(printable("a\x1b[31m\n"))
    a\x1b[31m\n
    """
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
