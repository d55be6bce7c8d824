"""Each group's share of exposure as a bar, as in the report: one axis from zero, with each target marked."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from provfair.core.text import count
from provfair.core.units import share
from provfair.evaluation.group_table import Standing
from provfair.evaluation.summary import GroupRow, summarize
from provfair_cli.report.charts import Axis
from provfair_cli.tui.panels.base import TextPanel
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.pages import heading
from provfair_cli.tui.styling.text import ACCENT, MUTED, bar, fitted, lines, plain

_MAX_ROWS = 12
_MAX_NAME_WIDTH = 14
_WHEN, _NUMBER, _RATIO = 7, 8, 7
_TITLE = "Share of exposure, with each target ┃"


class Bars(TextPanel):
    BORDER_TITLE = _TITLE

    def text(self, view: View, width: int) -> Text:
        summary = summarize(view.outcome.evaluation) if view.outcome else None
        if summary is None or not summary.groups:
            return Text()
        most = max(_MAX_ROWS // len(summary.groups) // len(summary.names), 2)
        names = [*summary.groups, *(group.name for groups in summary.groups.values() for group in groups)]
        name_width = min(max(plain(name).cell_len for name in names), _MAX_NAME_WIDTH)
        rows = [
            row for groups in summary.groups.values() for row in _rows(groups, view, most, name_width, width)
        ]
        return lines(heading(_TITLE, width), *rows) if rows and self.has_class("when-small") else lines(*rows)


def _rows(groups: Sequence[GroupRow], view: View, most: int, name_width: int, width: int) -> Iterator[Text]:
    """Under a dial, the groups keep the order of the lists before, so that it never shuffles them."""
    n_results = len(groups[0].exposures)
    found = [
        group.standings for group in groups if view.matches(group.name) and len(group.standings) == n_results
    ]
    if not found:
        return
    if view.dial:
        found.sort(key=lambda sides: sides[0].rank)
    shown, when_width = found[:most], _WHEN if n_results > 1 else 0
    axis = Axis.of_shares("", (max(side.exposure, side.target) for sides in shown for side in sides))
    length = max(width - name_width - when_width - 2 * _NUMBER - _RATIO - 3, 10)
    titles = f"{'':{when_width}}{'Share':>{_NUMBER}}{'Target':>{_NUMBER}}{'Of it':>{_RATIO}}  "
    yield Text.assemble(
        fitted(groups[0].attribute, name_width, "dim"), (titles + _labels(axis, length), "dim")
    )
    for sides in shown:
        for place, side in enumerate(sides):
            is_last = place == n_results - 1
            is_short = is_last and side.is_harmed
            yield Text.assemble(
                fitted("" if place else side.name, name_width, "bold"),
                (f" {'after' if is_last else 'before':{_WHEN - 1}}" if when_width else "", "dim"),
                (f"{share(side.exposure):>{_NUMBER}}", "bold" if is_last else "dim"),
                (f"{'' if place else share(side.target):>{_NUMBER}}"),
                (f"{_ratio(side):>{_RATIO}}  ", "red" if is_short else "" if is_last else "dim"),
                _bar(side, axis.top, length, ACCENT if is_last else MUTED),
            )
    if hidden := len(found) - len(shown):
        yield Text(f"and {count(hidden, 'group')} with less of a shortfall. / finds one.", "dim")


def _labels(axis: Axis, length: int) -> str:
    """Each label starts at its tick, but the last, which ends at it. Labels never touch."""
    *ticks, (_, last) = axis.ticks
    text = ""
    for value, label in ticks:
        place = round(value / axis.top * length)
        if len(text) < place + (not text) and place + len(label) + len(last) <= length:
            text = text.ljust(place) + label
    return text.ljust(length + 1 - len(last)) + last


def _ratio(group: Standing) -> str:
    return "" if not group.target else f"{group.ratio:.0%}" if group.ratio < 10 else f"{group.ratio:,.0f}×"


def _bar(group: Standing, top: float, length: int, style: str) -> Text:
    cells, mark = bar(group.exposure / top, length).ljust(length), round(group.target / top * length)
    return Text.assemble((cells[:mark], style), ("┃", "bold"), (cells[mark + 1 :], style))
