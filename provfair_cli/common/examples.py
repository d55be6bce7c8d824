"""The examples at the end of a help page."""

from collections.abc import Iterable

import click


def write_examples(formatter: click.HelpFormatter, examples: Iterable[tuple[str, str]]) -> None:
    """Commands are never wrapped, so that they can be pasted."""
    with formatter.section("Examples"):
        for purpose, command in examples:
            formatter.write_text(f"# {purpose}")
            for line in command.splitlines():
                formatter.write(f"{'':>{formatter.current_indent}}{line}\n")
