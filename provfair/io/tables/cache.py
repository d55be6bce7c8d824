"""Parse an input once, however many tables are read beside it."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from provfair.core.options import values_of
from provfair.files.source import Input, Source
from provfair.io.tables.options import TableOptions

Value = TypeVar("Value")

_RESULTS: WeakKeyDictionary[Input, dict[Hashable, Any]] = WeakKeyDictionary()


def remembered(source: Source, options: TableOptions, purpose: Hashable, read: Callable[[], Value]) -> Value:
    """The result of `read`, kept for as long as the caller keeps `source`, if that is an `Input`."""
    if not isinstance(source, Input):
        return read()
    settings = values_of(options)
    sources = id(settings.pop("providers")), id(settings.pop("attributes"))
    results = _RESULTS.setdefault(source, {})
    key = purpose, sources, repr(settings)
    if key not in results:
        # Holding the attributes keeps their `id` from being given to another object.
        results[key] = read(), options.attributes
    result: Value = results[key][0]
    return result
