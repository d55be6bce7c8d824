"""A page of headings, lines and tables. The terminal, Markdown, the report and the TUI each draw it."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from provfair.core import units

_ID_COLUMNS = re.compile(r"'[\w.]*(?:user|request)=([^']+)'|(?:user|request)=([^\s']+)")
_CONDITION = re.compile(r"""(?<=--where[ =])(?:'[^']*'|"[^"]*"|[^\s'"\\])+""")

Tone = Literal["plain", "strong", "faint", "good", "bad", "warning"]

MISSING = units.MISSING
SCREEN_LINES, SCREEN_COLUMNS = 35, 80
"""What a command prints by default fits in this, standard error included."""


@dataclass(frozen=True)
class Cell:
    """`suffix` is dimmed text after the value, such as a margin of error. `tone` only adds emphasis."""

    text: str
    tone: Tone = "plain"
    suffix: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.suffix}" if self.suffix else self.text


@dataclass(frozen=True)
class PageTable:
    """A table whose first `labels` columns hold words, and the rest numbers. An empty row is a break."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    labels: int = 1


@dataclass(frozen=True)
class Line:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Heading:
    text: str
    tone: Tone = "strong"


@dataclass(frozen=True)
class Verbatim:
    """Text to be copied, such as a command: never wrapped or styled."""

    text: str

    @property
    def for_others(self) -> str:
        """Without the ids of users that a command's conditions name."""
        from provfair.io.tables.names import without_ids

        chosen = [
            column for text in _ID_COLUMNS.findall(self.text) for column in "".join(text).split("+") if column
        ]
        return _CONDITION.sub(
            lambda found: shlex.quote(without_ids(shlex.split(found[0])[0], chosen)), self.text
        )


Element: TypeAlias = Heading | PageTable | Line | Verbatim
Page: TypeAlias = Sequence[Element]


def number(value: float | None, signed: bool = False) -> str:
    """A count with its thousands marked, or anything else to four places.

    >>> number(12345), number(0.05551), number(-0.00001, signed=True), number(None)
    ('12,345', '0.0555', '0.0000', '–')
    """
    return units.PLAIN.text(value, signed)
