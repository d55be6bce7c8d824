"""Progress and summaries, on standard error."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import click

from provfair.core.progress import Progress, Update, silent
from provfair.data.stages import Stage
from provfair_cli.render.plain import printable

_EPOCH_FORMATS = {"epoch": "epoch {:.0f}", "validation_ndcg": "NDCG {:.4f}", "delta_e": "ΔE {:.4f}"}


@dataclass(frozen=True)
class Messages:
    """What one command tells its user. Each line names the command, as a pipe's stages share a screen."""

    command: str
    quiet: bool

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
            yield from _progress_bar()
        else:
            yield lambda update: self.say(_epoch_line(update)) if update.figures else None


def _progress_bar() -> Iterator[Progress]:
    from rich import progress

    from provfair_cli.render.terminal import console_for

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=20),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[epoch]}", markup=False),
        console=console_for(sys.stderr),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=8,
    )

    def show(update: Update) -> None:
        bar.start()  # only now: until the first update, an earlier stage of the pipe has the screen
        if not bar.tasks or bar.tasks[0].description != printable(update.task):
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task(printable(update.task), total=update.total, epoch="")
        epoch = _epoch_line(update) or bar.tasks[0].fields["epoch"]
        bar.update(bar.task_ids[0], completed=update.done, total=update.total, epoch=epoch)

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()


def _epoch_line(update: Update) -> str:
    known = {name: value for name, value in update.figures.items() if value is not None}
    return "  ".join(form.format(known[name]) for name, form in _EPOCH_FORMATS.items() if name in known)
