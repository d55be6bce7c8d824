"""Progress and summaries, on standard error."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import click

from provfair.core.progress import Progress, Update, silent
from provfair.data.stages import Stage
from provfair_cli.render.plain import printable

if TYPE_CHECKING:
    import rich.progress

_EPOCH_FORMATS = {"epoch": "epoch {:.0f}", "validation_ndcg": "NDCG {:.4f}", "delta_e": "ΔE {:.4f}"}


class Messages:
    """What one command tells its user. Each line names the command, as a pipe's stages share a screen."""

    def __init__(self, command: str, quiet: bool) -> None:
        self.command, self.quiet = command, quiet

    def say(self, line: str, style: str = "") -> None:
        if not self.quiet:
            self.say_always(line, style)

    def say_always(self, line: str, style: str = "") -> None:
        """Print the line even under --quiet."""
        if not sys.stderr.isatty():
            click.echo(f"{self.command}: {printable(line)}", err=True)
            return
        from rich.table import Table
        from rich.text import Text

        from provfair_cli.render.terminal import console_for

        row = Table.grid(padding=(0, 2))
        row.add_column(style="cyan", width=8)
        row.add_column(overflow="fold")
        row.add_row(self.command, Text(printable(line), style))
        console_for(sys.stderr).print(row)

    def note(self, line: str) -> None:
        self.say(f"Note: {line}", "yellow")

    def summarize(self, stages: Iterable[Stage]) -> None:
        for stage in stages:
            for line in stage.summary:
                self.say(line)
            for line in stage.notes:
                self.note(line)

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        """A bar at a terminal, and a line for each epoch in a log."""
        if self.quiet:
            yield silent
        elif sys.stderr.isatty():
            with ExitStack() as stack:
                yield _Bar(stack)
        else:
            yield lambda update: self.say(_epoch_line(update)) if update.figures else None


class _Bar:
    """Appears at the first update: until then, an earlier stage of the pipe has the screen."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._task: str | None = None

    @cached_property
    def _display(self) -> "rich.progress.Progress":
        from rich import progress

        from provfair_cli.render.terminal import console_for

        display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=20),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[epoch]}", markup=False),
            console=console_for(sys.stderr),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=8,
        )
        return self._stack.enter_context(display)

    def __call__(self, update: Update) -> None:
        display = self._display
        if update.task != self._task:
            for task in display.task_ids:
                display.remove_task(task)
            display.add_task(printable(update.task), total=update.total, epoch="")
            self._task = update.task
        display.update(display.task_ids[0], completed=update.done, total=update.total)
        if update.figures:
            display.update(display.task_ids[0], epoch=_epoch_line(update))


def _epoch_line(update: Update) -> str:
    known = {name: value for name, value in update.figures.items() if value is not None}
    return "  ".join(form.format(known[name]) for name, form in _EPOCH_FORMATS.items() if name in known)
