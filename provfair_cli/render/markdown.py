"""Pages as Markdown, for a pull request or a CI job's summary."""

import re
from collections.abc import Iterable

from provfair_cli.render.page import Cell, Element, Heading, Line, Page, PageTable, Verbatim
from provfair_cli.render.plain import printable

# An underscore inside a word does nothing. A colon or www. could start an automatic link.
_SPECIAL = re.compile(r"[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]")


def escaped(text: str) -> str:
    r"""Text that Markdown shows literally, with no @-mention.

    >>> print(escaped("<b>_a_ | delta_e"))
    \<b\>\_a\_ \| delta_e
    """
    return _SPECIAL.sub(r"\\\g<0>", printable(text)).replace("@", "@&#8288;")


def markdown(page: Page) -> str:
    return "\n\n".join(filter(None, map(_element, page))) + "\n"


def _element(element: Element) -> str:
    match element:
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
