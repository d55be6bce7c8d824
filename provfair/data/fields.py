"""Dataclasses as JSON. A field's annotation says how it is written, checked and grown."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from itertools import chain
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NoReturn,
    TypeVar,
    Union,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints

Document = dict[str, Any]
Record = TypeVar("Record")

LARGEST = 1e200
"""No stored number is larger, so that nothing computed from them overflows."""
_LARGEST_COUNT = 2**62
_DTYPES: dict[Any, Any] = {Floats: np.float64, Ints: np.intp, Bools: np.bool_}


@dataclass(frozen=True)
class Stored:
    """The range of a number, or of an array's numbers.

    Attributes:
        per: what an array has an entry for, such as "group".
        blank: the value of a new entry. If it is not finite, JSON has null for it.
    """

    low: float = 0
    high: float = LARGEST
    per: str = ""
    blank: float = 0


class DamagedError(Exception):
    """Says which field of a file is wrong."""


def refuse(path: str, expected: str) -> NoReturn:
    raise DamagedError(f"{path} must be {expected}")


@cache
def _declared(cls: Any) -> list[tuple[str, Any, Stored]]:
    hints, declared = get_type_hints(cls, include_extras=True), []
    for field in fields(cls):
        hint = hints[field.name]
        hint, stored = get_args(hint) if get_origin(hint) is Annotated else (hint, Stored())
        declared.append((field.name, hint, stored))
    return declared


def dump(value: Any, kept: Mapping[str, Ints] | None = None) -> Any:
    """A value as JSON. For an array declared `per` a key of `kept`, only those entries are written."""
    if isinstance(value, np.ndarray):
        return with_nulls(value) if value.dtype == np.float64 else value.astype(np.int64).tolist()
    if isinstance(value, list | tuple) and value and is_dataclass(value[0]):
        return [dump(member) for member in value]
    if not is_dataclass(value):
        return value
    document = {}
    for name, _, stored in _declared(cast(Any, type(value))):
        member = getattr(value, name)
        document[name] = dump(member[kept[stored.per]] if kept and stored.per in kept else member)
    return document


def with_nulls(values: Floats) -> list[Any]:
    """JSON has no infinity or NaN."""
    is_finite = np.isfinite(values)
    return list((values if is_finite.all() else np.where(is_finite, values, np.array(None))).tolist())


def load(hint: Any, value: Any, path: str = "", stored: Stored = Stored()) -> Any:
    """The value of the type `hint` that some JSON stands for. Raises `DamagedError` with the wrong path."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint in _DTYPES:
        return _array(_DTYPES[hint], value, path, stored)
    if origin in (Union, UnionType):
        return None if value is None else load(arguments[0], value, path, stored)
    if origin in (list, tuple):
        return origin(_list(arguments[0], value, path))
    if is_dataclass(hint):
        return _record(hint, value, path)
    if origin is Literal:
        if value not in arguments:
            refuse(path, f"one of {list(arguments)}")
    elif hint in (bool, str):
        if type(value) is not hint:
            refuse(path, "true or false" if hint is bool else "text")
    else:
        high = min(stored.high, _LARGEST_COUNT) if hint is int else stored.high
        if type(value) not in (int, hint) or not stored.low <= value <= high:
            refuse(path, f"a {'whole ' if hint is int else ''}number from {stored.low:g} to {high:g}")
        return hint(value)
    return value


def _record(cls: Any, content: Any, path: str) -> Any:
    if not isinstance(content, dict):
        refuse(path or "its content", "an object")
    values = {}
    for name, hint, stored in _declared(cls):
        place = f"{path}.{name}".lstrip(".")
        if name not in content:
            raise DamagedError(f"{place} is missing")
        values[name] = load(hint, content[name], place, stored)
    return cls(**values)


def _list(hint: Any, values: Any, path: str) -> list[Any]:
    """Long lists hold texts or rows of numbers, so those are checked at once and not one by one."""
    if not isinstance(values, list):
        refuse(path, "a list")
    if hint is str and set(map(type, values)) <= {str}:
        return values
    if hint == tuple[int, ...] and set(map(type, values)) <= {list}:
        _array(np.intp, list(chain.from_iterable(values)), path, Stored())
        return list(map(tuple, values))
    return [load(hint, value, f"{path}[{place}]") for place, value in enumerate(values)]


def _array(dtype: Any, values: Any, path: str, stored: Stored) -> Any:
    types: set[type] = {int, float} if dtype is np.float64 else {int}
    high = min(stored.high, {np.bool_: 1, np.intp: _LARGEST_COUNT}.get(dtype, LARGEST))
    has_nulls = not math.isfinite(stored.blank)
    if not (
        isinstance(values, list) and set(map(type, values)) <= (types | {NoneType} if has_nulls else types)
    ):
        refuse(path, f"a list of {'' if dtype is np.float64 else 'whole '}numbers")
    given = [value for value in values if value is not None] if has_nulls else values
    if given and not (stored.low <= min(given) and max(given) <= high):
        refuse(path, f"numbers from {stored.low:g} to {high:g}")
    return np.array(
        [stored.blank if value is None else value for value in values] if has_nulls else values, dtype
    )


def _arrays(cls: Any, per: str) -> Iterator[tuple[str, Any, float]]:
    return ((name, _DTYPES[hint], stored.blank) for name, hint, stored in _declared(cls) if stored.per == per)


def blank(cls: type[Record], per: str, size: int, **given: Any) -> Record:
    """An instance whose arrays have `size` blank entries, unless they are given."""
    return cls(**{name: np.full(size, value, dtype) for name, dtype, value in _arrays(cls, per)} | given)


def check_size(record: object, per: str, size: int) -> None:
    for name, _, _ in _arrays(type(record), per):
        if len(getattr(record, name)) != size:
            refuse(name, f"a list of {size} numbers, one for each {per}")


def extend(record: object, per: str, extra: int) -> None:
    """Add blank entries to the arrays."""
    for name, dtype, value in _arrays(type(record), per):
        setattr(record, name, np.append(getattr(record, name), np.full(extra, value, dtype)))


def clear(record: object, per: str, entry: int) -> None:
    for name, _, value in _arrays(type(record), per):
        getattr(record, name)[entry] = value
