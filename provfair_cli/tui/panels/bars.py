"""Each group's share of exposure as a bar, as in the report: one axis from zero, with each target marked."""

from collections.abc import Iterator

from rich.text import Text

from provfair.core.text import count
from provfair.evaluation.evaluation import Evaluation
from provfair_cli.render.standing import Standing, standings
from provfair_cli.render.units import share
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
        if view.outcome is None or not view.outcome.evaluation.by:
            return Text()
        attributes = view.outcome.evaluation.by_attribute()
        most = max(_MAX_ROWS // len(attributes) // len(attributes[0].results), 2)
        names = (name for own in attributes for name in (own.by, *own.results[0].groups))
        name_width = min(max(plain(name).cell_len for name in names), _MAX_NAME_WIDTH)
        rows = [row for own in attributes for row in _rows(own, view, most, name_width, width)]
        return lines(heading(_TITLE, width), *rows) if rows and self.has_class("when-small") else lines(*rows)


def _rows(evaluation: Evaluation, view: View, most: int, name_width: int, width: int) -> Iterator[Text]:
    """Under a dial, the groups keep the order of the lists before, so that it never shuffles them."""
    results = [{own.name: own for own in standings(result.groups)} for result in evaluation.results]
    names = [
        name
        for name in results[0 if view.dial else -1]
        if view.matches(name) and all(name in own for own in results)
    ]
    if not names:
        return
    shown, is_pair = names[:most], len(results) > 1
    axis = Axis.of_shares(
        "", (max(own[name].exposure, own[name].target) for own in results for name in shown)
    )
    room = width - name_width - _WHEN * is_pair - 2 * _NUMBER - _RATIO - 2
    length = max(room - 1, 10)
    titles = f"{'':{_WHEN * is_pair}}{'Share':>{_NUMBER}}{'Target':>{_NUMBER}}{'Of it':>{_RATIO}}  "
    yield Text.assemble(fitted(evaluation.by, name_width, "dim"), (titles + _labels(axis, length), "dim"))
    for name in shown:
        for place, result in enumerate(results):
            own, is_last = result[name], place == len(results) - 1
            is_short = is_last and own.is_harmed
            yield Text.assemble(
                fitted("" if place else name, name_width, "bold"),
                (f" {'after' if is_last else 'before':{_WHEN - 1}}" * is_pair, "dim"),
                (f"{share(own.exposure):>{_NUMBER}}", "bold" if is_last else "dim"),
                (f"{'' if place else share(own.target):>{_NUMBER}}"),
                (f"{_ratio(own):>{_RATIO}}  ", "red" if is_short else "" if is_last else "dim"),
                _bar(own, axis.top, length, ACCENT if is_last else MUTED),
            )
    if hidden := len(names) - len(shown):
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


def _ratio(own: Standing) -> str:
    return "" if not own.target else f"{own.ratio:.0%}" if own.ratio < 10 else f"{own.ratio:,.0f}×"


def _bar(own: Standing, top: float, length: int, style: str) -> Text:
    cells, mark = bar(own.exposure / top, length).ljust(length), round(own.target / top * length)
    return Text.assemble((cells[:mark], style), ("┃", "bold"), (cells[mark + 1 :], style))
