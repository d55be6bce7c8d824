"""The first screen: demo data, or a file."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import Screen
from textual.widgets import Footer, OptionList, Static
from textual.widgets.option_list import Option

from provfair_cli.tui.dialogs.base import ErrorLine

_LOGO = """\
[$secondary]▆▆▆▆▆▆▆▆▆▆▆▆[/]┃[$secondary]▆▆▆▆▆▆[/]       [$primary]▆▆▆▆▆▆▆▆▆▆▆▆[/]┃
[$secondary]▆▆▆▆        [/]┃         →   [$primary]▆▆▆▆▆▆▆▆▆▆▆▆[/]┃"""
_ABOUT = (
    "See how a recommender shares exposure among providers and their groups, "
    "find the cause of a gap, and choose how much of it to close."
)
_DEMO = " [b]d  Try the demo data[/]\n    Synthetic users, and a minority with too little exposure"
_OPEN = " [b]o  Open a file[/]\n    Lists or a log to audit, scores to re-rank, ratings, or a run"


class StartScreen(Screen[None]):
    BINDINGS: ClassVar = [
        ("d", "app.demo", "Demo"),
        ("o", "app.open", "Open"),
        ("t", "app.toggle_dark", "Light/dark"),
        ("question_mark", "app.help", "Help"),
        ("q", "app.quit", "Quit"),
    ]

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Static(_LOGO)
            yield Static("provfair", id="name")
            yield Static(_ABOUT)
            yield OptionList(Option(_DEMO, "demo"), None, Option(_OPEN, "open"))
            yield ErrorLine()
        yield Footer(compact=True)

    async def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        await self.run_action(f"app.{event.option.id}")
