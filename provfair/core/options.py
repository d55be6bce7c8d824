"""Options are declared once, as annotations on a function's signature or a method's dataclass.

    tolerance: Annotated[float, Option("How far a share may stay from its target.", low=0, high=1)] = 0.0

The command line, the TUI's forms, the sweep and the reference pages read them through `parameters`.
"""

import inspect
import math
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, wraps
from numbers import Real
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
from provfair.core.spelling import flag_of, key_of, option
from provfair.core.text import quoted

OptionKind = Literal["flag", "integer", "number", "choice", "path", "texts", "text"]

_COMPARISONS = {"at least": operator.ge, "above": operator.gt, "at most": operator.le, "below": operator.lt}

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

Method = TypeVar("Method")


@dataclass(frozen=True)
class Option:
    """An option's help and bounds. `low` and `high` are inclusive; `above` and `below` are exclusive.

    `section` is the heading that the option is listed under in help and forms. `for_tables` marks an option
    outside the sections on input that does not apply to a run in memory, so forms and sweeps leave it out.
    A text or path that `repeats` may be given several times: its value is then a tuple, which `each` reads.
    `words` are the values of a path that name no file.
    """

    help: str
    low: float | None = None
    high: float | None = None
    above: float | None = None
    below: float | None = None
    metavar: str | None = None
    section: str | None = None
    for_tables: bool = False
    repeats: bool = False
    words: tuple[str, ...] = ()

    @property
    def bounds(self) -> dict[str, float]:
        """The bounds that are set, by the words for their comparison."""
        limits = {"at least": self.low, "above": self.above, "at most": self.high, "below": self.below}
        return {words: limit for words, limit in limits.items() if limit is not None}


@dataclass(frozen=True)
class Parameter:
    """One declared option. For a number, `choices` are the words that it also accepts, such as `auto`."""

    name: str
    kind: OptionKind
    choices: tuple[str, ...]
    default: Any
    option: Option
    takes_shares: bool = False
    """Whether a text may also be given as a mapping from labels to shares."""

    @property
    def key(self) -> str:
        """The spelling outside Python: `min-rating` for `min_rating`, `lambda` for `lambda_`."""
        return key_of(self.name)

    @property
    def flag(self) -> str:
        return flag_of(self.name)

    @property
    def repeats(self) -> bool:
        """Whether the option may be given several times."""
        return self.kind == "texts" or self.option.repeats

    def convert(self, value: Any) -> Any:
        """Check a value, or its text, and return it in its declared type. None means the default."""
        if not self.option.repeats:
            return self._converted(value)
        values = each(value)
        if self.takes_shares:
            values = tuple(member for value in values for member in _flattened(value))
        values = tuple(map(self._converted, values))
        return values if len(values) > 1 else next(iter(values), self.default)

    def _converted(self, value: Any) -> Any:
        if self.kind == "text" and hasattr(value, "tolist"):
            value = value.tolist()
        if value is None:
            return self.default
        if isinstance(value, str) and value in self.choices:
            return value
        match self.kind:
            case "integer" | "number":
                return self._number(value)
            case "flag" if str(value).lower() in ("true", "false"):
                return str(value).lower() == "true"
            case "texts" if isinstance(value, Mapping):
                return tuple(
                    f"{name}={text}" for name, texts in value.items() for text in self.convert(texts)
                )
            case "texts":
                return tuple(map(str, value if isinstance(value, list | tuple | set) else [value]))
            case "text" if isinstance(value, list | tuple):
                return ",".join(map(str, value))
            case "text" if not isinstance(value, Mapping):
                return str(value)
            case "text" if self.takes_shares:
                marked = option(self.name)
                return {str(label): parse_share(label, str(share), marked) for label, share in value.items()}
            case "path":
                return value
        raise self._invalid(value)

    def expected(self) -> str:
        """The values that this option takes, in words."""
        if self.kind == "flag":
            return "true or false"
        if self.kind == "text":
            return "text"
        if self.kind == "choice":
            return "one of " + ", ".join(self.choices)
        bounds = " and ".join(f"{words} {limit:,}" for words, limit in self.option.bounds.items())
        number = "a whole number" if self.kind == "integer" else "a number"
        return ", or ".join([f"{number} ({bounds})" if bounds else number, *self.choices])

    def _number(self, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, str | Real):
            raise self._invalid(value)
        try:
            number = parse_number(value) if isinstance(value, str) else float(value)
        except (ValueError, OverflowError):
            raise self._invalid(value) from None
        in_bounds = all(_COMPARISONS[words](number, limit) for words, limit in self.option.bounds.items())
        if not (in_bounds and math.isfinite(number)) or (self.kind == "integer" and not number.is_integer()):
            raise self._invalid(value)
        return int(number) if self.kind == "integer" else number

    def _invalid(self, value: Any) -> OptionError:
        return OptionError(f"{option(self.name)} takes {self.expected()}, not {quoted(value)}.")


def each(value: Any) -> tuple[Any, ...]:
    """The values of an option that repeats.

    >>> each(None), each("gender"), each(["gender", "age"])
    ((), ('gender',), ('gender', 'age'))
    """
    if isinstance(value, list | tuple):
        return tuple(member for member in value if member is not None)
    return () if value is None else (value,)


def _flattened(target: Any) -> list[Any]:
    """A mapping by attribute, as the values that the command line would give.

    >>> _flattened({"gender": {"female": 0.1}, "age": "equal"})
    [{'gender:female': 0.1}, 'age:equal']
    """
    if not isinstance(target, Mapping):
        return [target]
    shares, others = {}, list[Any]()
    for name, value in target.items():
        if isinstance(value, Mapping):
            others.append({f"{name}:{label}": share for label, share in value.items()})
        elif isinstance(value, str) and (value.isalpha() or "=" in value):
            others.append(f"{name}:{value}")
        else:
            shares[name] = value
    return [shares, *others] if shares or not others else others


def parse_number(text: str) -> float:
    """A number, or a percentage.

    >>> parse_number("0.01"), parse_number("1%")
    (0.01, 0.01)
    """
    text = text.strip()
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def parse_share(label: str, text: str, source: str) -> float:
    """A group's share. `source` is the marked option that gave it, for the error message."""
    try:
        share = parse_number(text)
    except ValueError:
        share = math.nan
    if not 0 <= share <= 1:
        raise OptionError(
            f"{source} gives {quoted(label)} the share {quoted(text)}. Write one from 0 to 1, as 0.1 or 10%."
        )
    return share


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


class Registry(dict[str, type[Method]]):
    """Methods by name. `option` names the option that selects one, such as `backbone`."""

    def __init__(self, option: str, methods: Mapping[str, type[Method]]) -> None:
        super().__init__(methods)
        self.option = option

    def describe(self, name: str) -> str:
        """The first line of a method's docstring."""
        return (self[name].__doc__ or "").strip().splitlines()[0]

    def build(self, name: str, options: Mapping[str, Any]) -> Method:
        """Make the named method with these options. An option that it does not have is an error."""
        if name not in self:
            raise OptionError(f"{option(self.option)} takes one of {', '.join(self)}, not {quoted(name)}.")
        rest, chosen = dict(options), option(self.option, name)
        method = take(self[name], rest)
        for extra in rest:
            owners = {
                method: p.name for method in self for p in parameters(self[method]) if p.key == key_of(extra)
            }
            if owners:
                marked = option(next(iter(owners.values())))
                raise OptionError(f"{chosen} cannot honour {marked}; it is an option of {', '.join(owners)}.")
        refuse_unknown(rest, chosen, self[name])
        return method
