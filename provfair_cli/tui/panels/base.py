"""The base of all panels. A panel is redrawn only when it is visible and its inputs have changed."""

from rich.text import Text
from textual import events, on
from textual.widget import Widget
from textual.widgets import Static

from provfair_cli.tui.state.view import View


def nothing_yet(view: View) -> Text:
    """What a panel says in place of results."""
    if view.running:
        return Text(f"Running {view.running}. The results will appear here.", "dim")
    if view.failure:
        return Text(f"There are no results, because {view.failure.stage} failed.", "dim")
    return Text("No lists yet. Press r to run the stages.", "dim")


class Panel(Widget):
    view: View | None = None
    _drawn: tuple[object, ...] = ()

    def show(self, view: View) -> None:
        self.view = view
        self._redraw_if_needed()

    def inputs(self, view: View) -> tuple[object, ...]:
        """What the drawing depends on."""
        return view.outcome, view.search

    def draw(self, view: View) -> None:
        raise NotImplementedError

    @on(events.Show)
    @on(events.Resize)
    def _redraw_if_needed(self) -> None:
        view = self.view
        if view is None or not all(node.display for node in self.ancestors_with_self):
            return
        inputs = (self.size, self.app.theme, view.outcome or nothing_yet(view), *self.inputs(view))
        if self.size.width and inputs != self._drawn:
            self._drawn = inputs
            self.draw(view)


class TextPanel(Panel, Static):
    def text(self, view: View, width: int) -> Text:
        raise NotImplementedError

    def draw(self, view: View) -> None:
        text = self.text(view, self.size.width)
        # Laying out the screen again is a good part of what a turn of the dial costs.
        self.update(text, layout=text.plain.count("\n") + 1 != self.size.height)
