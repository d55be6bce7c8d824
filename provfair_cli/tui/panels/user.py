"""One user's list before and after, with the moves marked."""

from itertools import zip_longest

from rich.cells import cell_len
from rich.text import Text

from provfair_cli.render.page import number
from provfair_cli.render.plain import printable
from provfair_cli.tui.panels.base import TextPanel, nothing_yet
from provfair_cli.tui.state.user_list import Slot, comparable_before, user_lists
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.text import fitted, lines, plain

_PLACE, _SCORE, _MOVE = 4, 8, 7


class UserLists(TextPanel):
    BORDER_TITLE = "One user"

    def inputs(self, view: View) -> tuple[object, ...]:
        return view.outcome, view.user

    def text(self, view: View, width: int) -> Text:
        if view.outcome is None or view.user is None:
            return nothing_yet(view)
        run, user = view.outcome.run, view.user
        if run.log and run.log.by_row:
            return Text("Each row of this log is one impression, so it has no whole lists.", "dim")
        is_pair = comparable_before(view.outcome) is not None
        whose = (
            "Request" if run.log and run.log.unit == "request" else "A list of user" if run.log else "User"
        )
        self.border_title = plain(f"{whose} {run.users[user]}")
        self.border_subtitle = f"n next{' changed' if is_pair else ''}  p previous  / find"
        before, after = user_lists(view.outcome, user)
        if not (before or after):
            return Text("This user has no list.", "dim")
        slots = [*before, *after]
        ids, groups = (max(map(cell_len, names)) for names in zip(*map(_names, slots), strict=True))
        room = max(width // (2 if is_pair else 1) - _PLACE - _SCORE - _MOVE - 1, 8)
        ids = min(max(ids + 1, 5), max(room - groups, room // 2))
        groups = min(groups, room - ids)
        half = _PLACE + ids + 1 + groups + _SCORE + _MOVE
        gap = " " * min(max(width - 2 * half, 0), 4)
        rows = [Text(f"{'':{_PLACE}}{'before':{half}}{gap}after", "bold")] if is_pair else []
        for was, now in zip_longest(before, after if is_pair else ()):
            left = _slot(was, ids, groups, is_after=False) if was else Text(" " * half)
            rows.append(Text.assemble(left, gap, _slot(now, ids, groups, is_after=True) if now else ""))
        return lines(*rows)


def _names(slot: Slot) -> tuple[str, str]:
    return printable(slot.item), printable("|".join(slot.groups) or "–")


def _slot(slot: Slot, id_width: int, group_width: int, is_after: bool) -> Text:
    (item, groups), (move, style) = _names(slot), _move(slot, is_after)
    return Text.assemble(
        (f"{slot.after if is_after else slot.before:>{_PLACE - 1}} ", "dim"),
        fitted(item, id_width, style),
        " ",
        fitted(groups, group_width),
        (f"{'' if slot.score is None else number(slot.score):>{_SCORE}}", "dim"),
        (f"  {move:{_MOVE - 2}}", style),
    )


def _move(slot: Slot, is_after: bool) -> tuple[str, str]:
    if slot.after is None:
        return "− out", "red"
    if slot.before is None:
        return "+ new", "bold green"
    if not is_after or slot.before == slot.after:
        return "", ""
    places = slot.before - slot.after
    return (f"↑ {places}", "green") if places > 0 else (f"↓ {-places}", "yellow")
