"""The tabs of the workbench, and the panels on each."""

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widget import Widget
from textual.widgets import ContentSwitcher, Tab, Tabs

from provfair_cli.tui.panels.compare import Compare
from provfair_cli.tui.panels.frontier import FrontierPlot, FrontierTable
from provfair_cli.tui.panels.providers import ProviderPanel
from provfair_cli.tui.panels.results import Bars, Metrics, VerdictPanel
from provfair_cli.tui.panels.stages import Notes
from provfair_cli.tui.panels.training import EPOCH_METRICS, TrainingPlot, TrainingTable
from provfair_cli.tui.panels.user import UserLists

VIEWS = ("results", "trade-off", "compare", "user", "providers", "training", "notes")


class _Tabs(Tabs, can_focus=False):
    """The arrow keys belong to the dial."""


class Views(Vertical):
    def compose(self) -> ComposeResult:
        yield _Tabs(*(Tab(name.capitalize(), id=f"tab-{name}") for name in VIEWS))
        with ContentSwitcher(initial="results"):
            with Horizontal(id="results"):
                yield VerticalScroll(VerdictPanel(), Bars(classes="when-small"), Metrics(), id="metrics")
                yield Vertical(Bars(), FrontierPlot(), UserLists(), id="beside")
            yield Horizontal(FrontierPlot(), VerticalScroll(FrontierTable()), id="trade-off")
            yield Compare(id="compare")
            yield VerticalScroll(UserLists(), id="user")
            yield ProviderPanel(id="providers")
            with Vertical(id="training"):
                yield Horizontal(*map(TrainingPlot, EPOCH_METRICS))
                yield VerticalScroll(TrainingTable())
            yield VerticalScroll(Notes(), id="notes")

    @property
    def current(self) -> str:
        return self.query_one(Tabs).active.removeprefix("tab-") or VIEWS[0]

    def open(self, name: str) -> None:
        self.query_one(Tabs).active = f"tab-{name}"

    def step(self, steps: int) -> None:
        self.open(VIEWS[(VIEWS.index(self.current) + steps) % len(VIEWS)])

    def on_tabs_tab_activated(self) -> None:
        self.query_one(ContentSwitcher).current = self.current
        parts = self.query_one(f"#{self.current}").walk_children(Widget, with_self=True)
        self.screen.set_focus(next((part for part in parts if part.can_focus), None))
