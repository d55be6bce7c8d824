"""What a report consists of. The templates draw it, and escape all of its text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from jinja2 import Environment, PackageLoader, StrictUndefined

from provfair_cli.render.page import Element
from provfair_cli.render.plain import printable
from provfair_cli.report.charts import BarChart, LineChart


@dataclass(frozen=True)
class Entry:
    """One item of a list, with a smaller line under it. `passed` marks a rule, and `code` is to be copied."""

    text: str
    detail: str = ""
    passed: bool | None = None
    code: str = ""


@dataclass(frozen=True)
class Entries:
    entries: Sequence[Entry]


Block: TypeAlias = Element | BarChart | LineChart | Entries


@dataclass(frozen=True)
class Section:
    """One without blocks is left out."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True, kw_only=True)
class Document:
    """Only the `appendix` may name options and metrics as they are typed.

    Attributes:
        facts: the date and what was measured, by label.
        verdict: the headline, and then the other findings.
    """

    title: str
    facts: Mapping[str, str]
    outcome: Literal["passed", "failed", "measured", "explained"]
    verdict: Sequence[str]
    caveats: Sequence[str]
    introduction: str
    sections: Sequence[Section]
    appendix: Sequence[Section]

    def html(self) -> str:
        environment = Environment(
            loader=PackageLoader("provfair_cli.report", "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=_shown,
        )
        environment.filters["kind"] = lambda block: type(block).__name__
        return environment.get_template("report.html").render(vars(self))


def _shown(value: object) -> object:
    """A macro's output is a subclass of str, and has been through here already."""
    return printable(value) if type(value) is str else value
