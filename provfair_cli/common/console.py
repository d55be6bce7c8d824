"""Progress and summaries, on standard error."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import click

from provfair.core.progress import Progress, Update, silent
from provfair.core.text import printable
from provfair.core.units import PLAIN, POINTS
from provfair.data.run import Stage
from provfair.pages.page import SCREEN_LINES, lines_taken

_NAME_WIDTH, _GAP = 8, 2
_LINES_OF_A_PIPE = 12  # from prepare to rerank


@dataclass
class Messages:
    """What one command tells its user. Each line names the command, as a pipe's stages share a screen.

    Attributes:
        room: the lines of a standard screen that are left for the result. It does not depend on `quiet` or
            `verbose`, so neither changes standard output.
    """

    command: str
    quiet: bool
    verbose: bool = False
    room: int = SCREEN_LINES

    def say(self, line: str, style: str = "") -> None:
        self.tell([line], [line], style)

    def tell(self, brief: Iterable[str], summary: Iterable[str], style: str = "") -> None:
        """The brief lines, or under --verbose the whole summary. Inputs share files, so each is said once."""
        brief = dict.fromkeys(brief)
        self.room -= sum(lines_taken(line, _NAME_WIDTH + _GAP) for line in brief)
        for line in () if self.quiet else dict.fromkeys(summary) if self.verbose else brief:
            self.say_always(line, style)

    def say_always(self, line: str, style: str = "") -> None:
        """Print the line even under --quiet."""
        if not sys.stderr.isatty():
            click.echo(f"{self.command}: {printable(line)}", err=True)
            return
        from rich.table import Table
        from rich.text import Text

        from provfair_cli.render.terminal import console_for

        row = Table.grid(padding=(0, _GAP))
        row.add_column(style="cyan", width=_NAME_WIDTH)
        row.add_column(overflow="fold")
        row.add_row(self.command, Text(printable(line), style))
        console_for(sys.stderr).print(row)

    def note(self, line: str) -> None:
        self.say(f"Note: {line}", "yellow")

    def note_examples(self, notes: Iterable[str]) -> None:
        """The notes that quote users' ids, which results leave out."""
        from provfair.evaluation.systems import without_examples

        for line in dict.fromkeys(notes):
            if without_examples(line) != line:
                self.note(line)

    def follow(self, paths: Sequence[str | None], earlier: Iterable[Stage]) -> None:
        """Leave room for what the earlier commands of a pipe have printed, if a run came through one."""
        if {None, "-"} & {*(paths or [None])} and any(not stage.is_reading for stage in earlier):
            self.room -= _LINES_OF_A_PIPE

    def summarize(self, stages: Iterable[Stage]) -> None:
        for stage in stages:
            self.tell(stage.brief, stage.summary)
            for line in stage.notes:
                self.note(line)

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        """A bar at a terminal. Under --verbose, a log gets a line for each epoch."""
        if sys.stderr.isatty() and not self.quiet:
            yield from _progress_bar()
        elif self.verbose:
            yield lambda update: self.tell((), [_epoch_line(update)] if update.figures else ())
        else:
            yield silent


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
    figures = {name: value for name, value in update.figures.items() if value is not None}
    parts = [f"epoch {figures['epoch']:.0f}"] if "epoch" in figures else []
    for name, label, unit in ("validation_ndcg", "NDCG", PLAIN), ("delta_e", "ΔE", POINTS):
        parts += [f"{label} {unit.text(figures[name])}"] if name in figures else []
    return "  ".join(parts)
