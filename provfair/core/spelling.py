"""Options in error messages, which each interface spells in its own way.

A message marks an option with `option`. Python shows `min_rating=3`, the shell `--min-rating 3`, and the
TUI the field of its form.
"""

import re
from collections.abc import Callable

Spelling = Callable[[str, str], str]
"""Turns an option's Python name and its value, which may be empty, into what the user would type."""

# Private-use characters, which `quoted` escapes in a user's own text.
_MARKED = re.compile("\ue000(\\w+)\ue001(.*?)\ue002", re.DOTALL)
_PYTHON_LITERAL = re.compile(r"True|False|[A-Z]+|[\d.]+|'.*'|\".*\"")


def option(name: str, value: object = "") -> str:
    """Mark an option for a message. A flag's value is True or False, and a user's text must be `quoted`.

    >>> message = f"Give {option('column', 'score=NAME')} or {option('best_effort', True)}."
    >>> spelled(message, in_shell), spelled(message, in_python)
    ('Give --column score=NAME or --best-effort.', "Give column='score=NAME' or best_effort=True.")
    """
    return f"\ue000{name}\ue001{value}\ue002"


def spelled(message: str, spelling: Spelling) -> str:
    return _MARKED.sub(lambda marked: spelling(marked[1], marked[2]), message)


def in_python(name: str, value: str) -> str:
    if not value:
        return name if "_" in name else f"`{name}`"  # a plain word would vanish in its sentence
    return f"{name}={value if _PYTHON_LITERAL.fullmatch(value) else repr(value)}"


def in_shell(name: str, value: str) -> str:
    if value == "False":
        return f"--no-{key_of(name)}"
    return flag_of(name) if value in ("", "True") else f"{flag_of(name)} {value}"


def key_of(name: str) -> str:
    """The spelling outside Python: `min-rating` for `min_rating`, `lambda` for `lambda_`."""
    return name.rstrip("_").replace("_", "-")


def flag_of(name: str) -> str:
    return "-k" if name == "k" else f"--{key_of(name)}"
