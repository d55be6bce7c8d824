"""Options are declared once, as annotations on a function's signature or a method's dataclass.

    tolerance: Annotated[float, Option("How far a share may stay from its target.", low=0, high=1)] = 0.0

The command line, the TUI's forms, the sweep and the reference pages read them through `parameters`.
"""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import cache, wraps
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NewType,
    ParamSpec,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

from provfair.core.errors import OptionError
from provfair.core.parameter import Option, OptionKind, Parameter, each, parse_number, parse_share
from provfair.core.spelling import key_of, option

__all__ = [
    "Option",
    "OptionKind",
    "Parameter",
    "PathText",
    "checked",
    "each",
    "parameters",
    "parse_number",
    "parse_share",
    "refuse_unknown",
    "take",
    "values_of",
]

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
PathText = NewType("PathText", str)
"""A path as typed on the command line, where `-` is a standard stream."""


def parameters(declaration: Callable[..., Any]) -> tuple[Parameter, ...]:
    """The options that a function or dataclass declares, in order."""
    return _parameters(declaration)  # mypy would not pass a class to a cached function


@cache
def _parameters(declaration: Any) -> tuple[Parameter, ...]:
    declared = []
    for name, argument in inspect.signature(declaration).parameters.items():
        if get_origin(argument.annotation) is Annotated:
            hint, *_, spec = get_args(argument.annotation)
            members = list(_members(hint))
            choices = tuple(word for m in members if get_origin(m) is Literal for word in get_args(m))
            takes_shares = Mapping[str, float] in members
            singles = [member for member in members if get_origin(member) is not Sequence]
            kind = _kind(singles if str in members or choices else members)
            declared.append(Parameter(name, kind, choices, argument.default, spec, takes_shares))
    return tuple(declared)


def _members(hint: Any) -> Iterator[Any]:
    if get_origin(hint) in (Union, UnionType):
        for member in get_args(hint):
            yield from _members(member)
    elif hint is not NoneType:
        yield hint


def _kind(members: list[Any]) -> OptionKind:
    types = {get_origin(member) or member for member in members}
    kinds: dict[Any, OptionKind] = {
        bool: "flag",
        float: "number",
        int: "integer",
        os.PathLike: "path",
        PathText: "path",
        Sequence: "texts",
        str: "text",
    }
    return next((kind for type_, kind in kinds.items() if type_ in types), "choice")


def take(declaration: Callable[..., Value], options: dict[str, Any]) -> Value:
    """Build a dataclass of options from those that it declares, and remove them from `options`."""
    return declaration(**_take_values(declaration, options))


def _take_values(declaration: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    declared = {parameter.key: parameter for parameter in parameters(declaration)}
    given = {name: declared[key_of(name)] for name in options if key_of(name) in declared}
    return {parameter.name: parameter.convert(options.pop(name)) for name, parameter in given.items()}


def refuse_unknown(options: Iterable[str], owner: str, *declarations: Callable[..., Any]) -> None:
    """Raise an error for any leftover option, so that none is silently ignored."""
    for name in options:
        known = [parameter.name for declaration in declarations for parameter in parameters(declaration)]
        hint = "".join(f" Did you mean {option(nearest)}?" for nearest in get_close_matches(name, known, n=1))
        raise OptionError(f"{option(name)} is not an option of {owner}.{hint}")


def values_of(options: Any) -> dict[str, Any]:
    """The values in a dataclass of options, by name."""
    return {parameter.name: getattr(options, parameter.name) for parameter in parameters(type(options))}


def checked(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Check and convert a function's declared options before it runs."""

    @wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Value:
        declared = _take_values(function, options)
        signature = inspect.signature(function).parameters
        if not any(argument.kind is argument.VAR_KEYWORD for argument in signature.values()):
            refuse_unknown((name for name in options if name not in signature), function.__name__, function)
        options.update(declared)
        return function(*arguments, **options)

    return call
