"""A page of headings, lines and tables, which every front end can draw, as plain text and as Markdown."""

import re
import shlex
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from provfair.core import units
from provfair.core.text import printable

_ID_COLUMNS = re.compile(r"'[\w.]*(?:user|request)=([^']+)'|(?:user|request)=([^\s']+)")
_CONDITION = re.compile(r"""(?<=--where[ =])(?:'[^']*'|"[^"]*"|[^\s'"\\])+""")

Tone = Literal["plain", "strong", "faint", "good", "bad", "warning"]

MISSING = units.MISSING
SCREEN_LINES, SCREEN_COLUMNS = 35, 80
"""What a command prints by default fits in this, standard error included."""

# An underscore inside a word does nothing. A colon or www. could start an automatic link.
_SPECIAL = re.compile(r"[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]")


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
    """In Markdown, a heading that `folds` hides the rest of the page until it is clicked."""

    text: str
    tone: Tone = "strong"
    folds: bool = False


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


def lines_taken(text: str, indent: int = 0) -> int:
    """On a standard screen, wrapped at words."""
    return len(textwrap.wrap(printable(text), SCREEN_COLUMNS - indent, break_on_hyphens=False)) or 1


def escaped(text: str) -> str:
    r"""Text that Markdown shows literally, with no @-mention.

    >>> print(escaped("<b>_a_ | delta_e"))
    \<b\>\_a\_ \| delta_e
    """
    return _SPECIAL.sub(r"\\\g<0>", printable(text)).replace("@", "@&#8288;")


def markdown(page: Page) -> str:
    ends = ["</details>" for element in page if isinstance(element, Heading) and element.folds]
    return "\n\n".join(filter(None, [*map(_element, page), *ends])) + "\n"


def _element(element: Element) -> str:
    match element:
        case Heading(text, folds=True):
            return f"<details><summary>Every group and metric</summary>\n\n### {escaped(text)}"
        case Heading(text):
            return f"### {escaped(text)}"
        case Line(text):
            return escaped(text)
        case Verbatim(for_others=text):
            return "\n".join(f"    {printable(line)}" for line in text.split("\n"))
        case PageTable(headings, rows, labels):
            alignment = ["---"] * labels + ["---:"] * (len(headings) - labels)
            lines = [map(escaped, headings), alignment, *(map(_cell, row) for row in rows if row)]
            return "\n".join(map(_row, lines))


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(cell: Cell) -> str:
    text = escaped(str(cell)).removeprefix("\\") if cell.text[:1] in ("-", "+") else escaped(str(cell))
    return f"**{text}**" if cell.tone == "strong" and text else text
