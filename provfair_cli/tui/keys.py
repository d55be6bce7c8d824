"""The workbenches' keys, declared once for their bindings, the command palette and the help."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Static

from provfair.metrics.registry import METRICS
from provfair.pipeline.plan import PIPELINE_ORDER
from provfair_cli.tui.dialogs.base import Dialog

Keys = Mapping[str, Sequence[Binding]]


def _stage_keys(stages: Sequence[str], fix: str) -> list[Binding]:
    numbers = f"1-{len(stages)}"
    return [
        Binding("r", "run", "Run", tooltip="Run every stage that is waiting or stale"),
        Binding("1", "edit('data')", "Options", key_display=numbers, tooltip="Open a stage's options"),
        *(Binding(str(n), f"edit('{stage}')") for n, stage in enumerate(stages[1:], 2)),
        Binding("f", "fix", "Fix", tooltip=fix),
        Binding("escape", "cancel", tooltip="End a search, or cancel the work and keep earlier results"),
    ]


# A description puts a key in the footer, and a tooltip puts it in the help and the palette.
# A key with `key_display` stands for several, so the palette leaves it out.
_DIAL = [
    Binding("left", "turn(-1)", key_display="←→", priority=True, tooltip="Move the dial"),
    Binding("right", "turn(1)", priority=True),
    Binding("shift+left", "turn(-5)", key_display="Shift ←→", priority=True, tooltip="Five steps"),
    Binding("shift+right", "turn(5)", priority=True),
    Binding("equals_sign", "turn_to", tooltip="Return the dial to the target, or to no floor"),
    Binding("d", "next_kind", tooltip="Switch the dial between a share and a provider floor"),
    Binding("g", "next_group", tooltip="Switch the dial to the next group"),
    Binding("k", "keep", tooltip="Keep the dial's setting as a row of Compare"),
    Binding("B", "rebase", tooltip="Use this model's lists before re-ranking as “before”"),
]
_SHARED = {
    "Views": [
        Binding("tab", "step_view(1)", "View", priority=True, tooltip="Next view (with Shift, previous)"),
        Binding("shift+tab", "step_view(-1)", priority=True),
        Binding("slash", "search", tooltip="Search the table in view, or find a user by id"),
        Binding("n", "step_user(1)", tooltip="Next user whose list changed"),
        Binding("p", "step_user(-1)", tooltip="Previous user whose list changed"),
    ],
    "General": [
        Binding("s", "save", "Save", tooltip="Save the lists, a policy, the report and more"),
        Binding("c", "command", "Command", tooltip="Show as command"),
        Binding("o", "app.open", "Open", tooltip="Open a file: a run or a table"),
        Binding("t", "app.toggle_dark", tooltip="Light or dark theme"),
        Binding("question_mark", "app.help", "Help", tooltip="Help on the keys and the metrics"),
        Binding("q", "app.quit", "Quit", tooltip="Quit"),
    ],
}
KEYS: Keys = {
    "Stages": _stage_keys(PIPELINE_ORDER, "Apply a fix that fits the cause of the gap"),
    "The dial": _DIAL,
    **_SHARED,
}
AUDIT_KEYS: Keys = {
    "Stages": _stage_keys(("data", "evaluate"), "Fix the gap: re-rank a table of scores for these groups"),
    **_SHARED,
}
_MORE_HELP = {
    "Other keys": {
        "Ctrl+P": "The command palette",
        "↑ ↓": "Scroll; also Page Up, Page Down, Home and End",
        "b v": "In Providers: sort by the next column, or reverse",
        "Enter": "Explain a provider, list a slice's periods, or go back to a row of Compare",
    },
    "A stage's status": {
        "✓ ▶ ○ ✗": "Done, running, waiting, failed",
        "↻": "Stale: its options, or an earlier stage's, have changed",
        "!": "It left a note, in the Notes view",
    },
    "Metrics": {metric.label: metric.meaning for metric in METRICS.values()},
}


class Help(Dialog[None]):
    BINDINGS: ClassVar = [("question_mark,q,f1", "dismiss")]

    def __init__(self, keys: Keys) -> None:
        super().__init__()
        self._keys = keys

    def compose(self) -> ComposeResult:
        keys = {
            section: {self.app.get_key_display(key): key.tooltip for key in bindings if key.tooltip}
            for section, bindings in self._keys.items()
        }
        with self.box("Help", "↑↓ scroll  Esc close"), VerticalScroll():
            for section, rows in (keys | _MORE_HELP).items():
                yield Static(section, classes="section")
                for key, meaning in rows.items():
                    name = Static(key, classes="metric" if section == "Metrics" else "key", markup=False)
                    yield Horizontal(name, Static(meaning, classes="meaning", markup=False))
