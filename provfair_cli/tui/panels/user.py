"""One user's list before and after, with the moves marked."""

from itertools import zip_longest

from rich.text import Text

from provfair.interactive.user_list import Slot, user_lists
from provfair_cli.render.page import number
from provfair_cli.tui.look import fitted, lines, plain
from provfair_cli.tui.panels.base import NOTHING_YET, TextPanel
from provfair_cli.tui.view import View

_PLACE, _SCORE, _MOVE, _WIDEST_ID = 4, 9, 8, 30


class UserLists(TextPanel):
    BORDER_TITLE = "One user"
    BORDER_SUBTITLE = "n next changed  p previous  / find"

    def inputs(self, view: View) -> tuple[object, ...]:
        return view.outcome, view.user

    def text(self, view: View, width: int) -> Text:
        if view.outcome is None or view.user is None:
            return NOTHING_YET
        run, user = view.outcome.run, view.user
        self.border_title = plain(f"User {run.users[user]}")
        before, after = user_lists(view.outcome, user)
        if not before:
            return Text("This user has no list.", "dim")
        half = min(width // 2, 60)
        rows = [Text(f"{'':{_PLACE}}{'before':{half}}{'after' if run.lists else ''}", "bold")]
        for was, now in zip_longest(before, after if run.lists else ()):
            rows.append(_slot(was, half, is_after=False) + _slot(now, half, is_after=True))
        return lines(*rows)


def _slot(slot: Slot | None, width: int, is_after: bool) -> Text:
    if slot is None:
        return Text(" " * width)
    names = max(width - _PLACE - _SCORE - _MOVE, 8)
    id_width = min(names // 2, _WIDEST_ID)
    move, style = _move(slot, is_after)
    return Text.assemble(
        (f"{slot.after if is_after else slot.before:>{_PLACE - 1}} ", "dim"),
        fitted(slot.item, id_width - 1, style),
        " ",
        fitted("|".join(slot.groups) or "–", names - id_width),
        (f"{number(slot.score):>{_SCORE}}", "dim"),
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
