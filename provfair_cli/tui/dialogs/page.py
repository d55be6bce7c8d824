"""A page over the screen: one slice's periods, or one provider's explanation."""

from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from provfair.explanations.result import Explanation
from provfair_cli.render.explain import explanation_page
from provfair_cli.render.page import Line, Page
from provfair_cli.tui.dialogs.base import Dialog, SearchBar
from provfair_cli.tui.dialogs.save import SaveDialog
from provfair_cli.tui.state.background import in_background
from provfair_cli.tui.state.command import Script
from provfair_cli.tui.state.errors import AppError
from provfair_cli.tui.state.explanation import explain_provider
from provfair_cli.tui.state.outcome import PlanOutcome
from provfair_cli.tui.state.outputs import provider_outputs
from provfair_cli.tui.styling.pages import page_text, searched


class PageDialog(Dialog[None]):
    BINDINGS: ClassVar = [("q,enter", "dismiss"), ("slash", "search")]
    HINTS = "↑↓ scroll  / find  Esc close"

    def __init__(self, title: str, page: Page) -> None:
        super().__init__()
        self._title, self._page, self._search = title, page, ""

    def compose(self) -> ComposeResult:
        with self.box(self._title, self.HINTS), VerticalScroll():
            yield Static()

    def on_resize(self) -> None:
        self.call_after_refresh(self._draw)

    def action_search(self) -> None:
        def take(text: str) -> None:
            self._search = text
            self._draw()

        self.app.push_screen(SearchBar(self._search, take))

    def _draw(self) -> None:
        body = self.query_one(Static)
        page = searched(self._page, self._search) or [Line("No row holds that text.", "faint")]
        body.update(page_text(page, body.size.width))


class ProviderDialog(PageDialog):
    BINDINGS: ClassVar = [("s", "save")]
    HINTS = "↑↓ scroll  / find  s save  Esc close"

    def __init__(self, outcome: PlanOutcome, provider: str, command: Script) -> None:
        super().__init__("One provider", [Line("Explaining…", "faint")])
        self._outcome, self._provider, self._command = outcome, provider, command
        self._explanation: Explanation | None = None

    def on_mount(self) -> None:
        self._explain()

    def action_save(self) -> None:
        if self._explanation:
            files, command = self._outcome.plan.files, self._command.explaining(self._provider)
            self.app.push_screen(SaveDialog(provider_outputs(self._explanation, files, command), files))

    @work(group="extras")
    async def _explain(self) -> None:
        try:
            self._explanation = await in_background(lambda _: explain_provider(self._outcome, self._provider))
            self._page = explanation_page(self._explanation, verdict_first=True)
        except AppError as error:
            self._page = [Line(f"✗ {error}", "bad")]
        self.call_after_refresh(self._draw)
