import os
import sys
from typing import Annotated, Any, Literal

import click

from provfair.api.common import MinRating, TestTable, TrainTable
from provfair.core.errors import OptionError
from provfair.core.options import Option, each
from provfair.core.spelling import flag_of
from provfair.data.run import STAGE_ORDER
from provfair.files.source import as_input
from provfair.io.tables.options import TableOptions
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import command
from provfair_cli.common.process import COMMAND_FAILED
from provfair_cli.common.streams import Paths

COMMON = ("providers", "attributes", "by", "slice", "train", "test", "theme")
EXAMPLES = {
    "Try it on demo data, or pick a file": "provfair tui",
    "Audit a log of what was shown": "provfair tui log.csv --providers providers.csv",
    "Start from your own recommender's scores": (
        "provfair tui scores.csv --providers providers.csv --by gender"
    ),
}

_CONFIGURED = ("prepare", *STAGE_ORDER, "evaluate")
_SECONDS_PER_THREAD = 0.0005


def _interactions(train: TrainTable = None, test: TestTable = None, min_rating: MinRating = None) -> None:
    """Declares the options for the interactions behind a table of lists or scores."""


@command(TableOptions, _interactions, argument="[RUN|TABLE]", examples=EXAMPLES, common=COMMON)
def tui(
    messages: Messages,
    paths: Paths,
    theme: Annotated[Literal["dark", "light"], Option("The colour theme to start with.")] = "dark",
    **options: Any,
) -> None:
    """Audit a TABLE of lists or a log, explain the gap, and fix it on a RUN or a TABLE of scores or
    interactions, with a dial that the lists and metrics follow. It needs a terminal of 80 by 24 or more."""
    (source,) = paths
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)):
        raise OptionError(
            "tui needs a terminal, with nothing piped or redirected. Name a file, as in `provfair tui "
            "run.npz`; in a script, use `provfair evaluate` or `provfair sweep`."
        )
    tables = (
        path for name in ("providers", "attributes", "train", "test") for path in each(options.get(name))
    )
    if "-" in (source, *tables):
        raise OptionError("tui reads keys from standard input, so it cannot read data there. Name a file.")
    ctx = click.get_current_context()
    if source is not None and as_input(source).is_run:
        for name in (name for name in options if ctx.params[name]):
            raise OptionError(f"{flag_of(name)} applies to tables, and {source} is a run. Leave it out.")

    from provfair_cli.tui.app import ProvfairApp
    from provfair_cli.tui.plan import EditablePlan, Pipeline
    from provfair_cli.tui.workbench import AppSettings

    configured = {name: ctx.obj[name] for name in _CONFIGURED if ctx.obj.get(name)}
    settings = AppSettings(theme == "light", options, configured, bool(configured or ctx.params["config"]))
    # A mistake in the configuration should show here, and not once a file is open.
    settings.table_options()
    settings.applied(Pipeline.of(EditablePlan.demo()))

    # Compiling a kernel is Python work, and at the usual interval it would keep keys waiting for the GIL.
    sys.setswitchinterval(_SECONDS_PER_THREAD)
    app = ProvfairApp(source, settings)
    app.run()
    if app.crash is not None:
        raise app.crash  # Textual's own exit status would be 1, which is kept for a failed gate
    # Python would wait for abandoned work, which can take seconds to stop. It writes no files.
    sys.stdout.flush()
    os._exit(0 if app.return_code == 0 else COMMAND_FAILED)
