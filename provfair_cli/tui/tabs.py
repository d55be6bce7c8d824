"""The tabs of the workbench, and the panels on each."""

from textual.app import ComposeResult
from textual.containers import Container, Horizontal, Vertical, VerticalScroll
from textual.message import Message
from textual.widget import Widget
from textual.widgets import ContentSwitcher, Tab, Tabs

from provfair_cli.tui.panels.bars import Bars
from provfair_cli.tui.panels.compare import Compare
from provfair_cli.tui.panels.explain import ExplainPanel, FixHint
from provfair_cli.tui.panels.frontier import FrontierPlot, FrontierTable
from provfair_cli.tui.panels.notes import Notes
from provfair_cli.tui.panels.providers import ProviderPanel
from provfair_cli.tui.panels.results import Metrics, VerdictPanel
from provfair_cli.tui.panels.slices import SlicePanel
from provfair_cli.tui.panels.training import EPOCH_METRICS, TrainingPlot, TrainingTable
from provfair_cli.tui.panels.user import UserLists
from provfair_cli.tui.state.plan import EditablePlan

VIEWS = ("results", "explain", "trade-off", "compare", "user", "providers", "training", "notes")
AUDIT_VIEWS = ("results", "explain", "slices", "providers", "user", "notes")


class _Tabs(Tabs, can_focus=False):
    """The arrow keys belong to the dial."""


class Views(Vertical):
    class Switched(Message):
        """Another view is on screen."""

    def __init__(self, plan: EditablePlan) -> None:
        super().__init__()
        self._is_audit = plan.is_audit
        names = AUDIT_VIEWS if plan.is_audit else VIEWS
        self.names = [name for name in names if name != "training" or plan.applies("train")]

    def compose(self) -> ComposeResult:
        yield _Tabs(*(Tab(name.capitalize(), id=f"tab-{name}") for name in self.names))
        yield ContentSwitcher(*map(self._view, self.names), initial="results")

    def _view(self, name: str) -> Widget:
        match name:
            case "results":
                main = VerticalScroll(VerdictPanel(), Bars(classes="when-small"), Metrics(), id="metrics")
                more: list[Widget] = (
                    [ProviderPanel(), SlicePanel()] if self._is_audit else [FrontierPlot(), UserLists()]
                )
                return Horizontal(main, Vertical(Bars(), *more, id="beside"), id=name)
            case "explain":
                pair = Container(ExplainPanel(first=True), ExplainPanel(first=False))
                return Vertical(VerticalScroll(pair), FixHint(), id=name)
            case "trade-off":
                return Horizontal(FrontierPlot(), VerticalScroll(FrontierTable()), id=name)
            case "training":
                plots = Horizontal(*map(TrainingPlot, EPOCH_METRICS))
                return Vertical(plots, VerticalScroll(TrainingTable()), id=name)
            case "user" | "notes":
                return VerticalScroll(UserLists() if name == "user" else Notes(), id=name)
        return {"compare": Compare, "providers": ProviderPanel, "slices": SlicePanel}[name](id=name)

    @property
    def current(self) -> str:
        return self.query_one(Tabs).active.removeprefix("tab-") or self.names[0]

    def shows(self, name: str) -> bool:
        """Whether a view is on screen: by itself or, on a large screen, beside the results."""
        is_beside = name in ("trade-off", "user") and not self._is_audit and self.query_one("#beside").display
        return self.current == name or (self.current == "results" and is_beside)

    def open(self, name: str) -> None:
        self.query_one(Tabs).active = f"tab-{name}"

    def step(self, steps: int) -> None:
        self.open(self.names[(self.names.index(self.current) + steps) % len(self.names)])

    def on_tabs_tab_activated(self) -> None:
        self.query_one(ContentSwitcher).current = self.current
        parts = self.query_one(f"#{self.current}").walk_children(Widget, with_self=True)
        self.screen.set_focus(next((part for part in parts if part.can_focus), None))
        self.post_message(self.Switched())
