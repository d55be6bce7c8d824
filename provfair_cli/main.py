"""The `provfair` command: its list of commands, and the one place where errors become exit statuses."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from provfair import ProvfairError, __version__
from provfair.core.text import printable
from provfair_cli.common.process import (
    COMMAND_FAILED,
    interrupt_on_stop_signals,
    open_standard_streams,
    write_examples,
)

# Listed here, so that `provfair --help` imports none of them.
COMMANDS = {
    "evaluate": "Measure how lists share exposure, and gate on it.",
    "explain": "Show where exposure is lost, and what would fix it.",
    "rerank": "Make fair lists from scored candidates.",
    "apply": "Serve requests with a saved policy.",
    "sweep": "Try settings, and show what fairness costs.",
    "prepare": "Make a run from interactions and providers.",
    "synth": "Make a run from synthetic data.",
    "upsample": "Add interactions for groups that have too few.",
    "train": "Fit a model, and score each user's candidates.",
    "inspect": "Show what a run holds, and how it was made.",
    "export": "Take one table out of a run.",
    "tui": "Do all of this interactively, with a dial for the target.",
}

# The manual's steps that go by another name as commands.
_STEPS = {
    "audit": "evaluate",
    "fix": "rerank",
    "serve": "apply",
    "gate": "evaluate --max-delta-e 0.01",
    "monitor": "evaluate --over day",
}

EXAMPLES = {
    "Audit existing lists": "provfair evaluate lists.csv --providers providers.csv --max-delta-e 0.01",
    "Re-rank from scores": "provfair rerank scores.csv --providers providers.csv -o fair.csv",
    "Try it with no data": "provfair synth --users 2000 | provfair train | provfair rerank",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"provfair_cli.commands.{cmd_name}"), cmd_name)
        command.short_help = COMMANDS[cmd_name]
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if (step := args[0]) in _STEPS and not ctx.resilient_parsing:
            ctx.fail(f"No such command '{step}'. To {step}, use `provfair {_STEPS[step]}`.")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_examples(formatter, EXAMPLES)
        formatter.write_paragraph()
        formatter.write_text("Exit status: 0 fine, 1 a gate failed, 2 the command could not do its job.")

    def invoke(self, ctx: click.Context) -> object:
        try:
            status = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:  # Click would exit 1, which is kept for a failed gate
            return COMMAND_FAILED
        except EOFError as error:  # Click would take it for Ctrl-D at a prompt, and provfair has none
            raise RuntimeError(f"EOFError: {error}") from error
        return status


@click.group(
    "provfair",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="provfair")
def cli() -> None:
    """Measure, fix and gate how a recommender shares exposure among groups of providers."""


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    try:
        return int(cli.main(arguments, "provfair", standalone_mode=False) or 0)
    except click.ClickException as error:
        shown = io.StringIO()
        error.show(shown)
        _print_error(shown.getvalue().rstrip())
    except (click.Abort, KeyboardInterrupt):
        _print_error("Interrupted.")
    except ProvfairError as error:
        _print_error(f"Error: {error.shell_message}")
    except MemoryError:
        _print_error("Error: out of memory. Use less data, fewer candidates, or a larger machine.")
    except OSError as error:
        _print_error(f"Error: {error}")
    except SystemExit as stop:  # how Click ends shell completion, and help for a closed pipe
        return COMMAND_FAILED if stop.code else 0
    except BaseException as error:  # a panic in a compiled library is no Exception
        if os.environ.get("PROVFAIR_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        _print_error(
            f"Error: {type(error).__name__}: {error}\n"
            "This is a bug in provfair. Please report it, with what PROVFAIR_DEBUG=1 prints."
        )
    return COMMAND_FAILED


def main() -> NoReturn:
    # On small inputs, searching the imported modules for garbage takes a fifth of the time.
    gc.set_threshold(20_000)
    try:
        open_standard_streams()
        interrupt_on_stop_signals()
        status = run()
        sys.stdout.flush()
        sys.stderr.flush()
    except BaseException:  # the streams are closed. Python would report it again, and exit 1 or 120
        os._exit(COMMAND_FAILED)
    gc.freeze()  # skip the last search too, which Python makes on exit
    sys.exit(status)


def _print_error(message: str) -> None:
    click.echo("\n".join(map(printable, message.split("\n"))), err=True)
