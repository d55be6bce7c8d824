"""The examples at the end of a help page."""

from collections.abc import Mapping

import click

Examples = Mapping[str, str]
"""Commands, by what they are for."""


def write_examples(formatter: click.HelpFormatter, examples: Examples) -> None:
    """Commands are never wrapped, so that they can be pasted."""
    with formatter.section("Examples"):
        for purpose, command in examples.items():
            formatter.write_text(f"# {purpose}")
            for line in command.splitlines():
                formatter.write(f"{'':>{formatter.current_indent}}{line}\n")
