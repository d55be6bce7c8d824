"""Check one request, and turn it into arrays. Nothing here changes a policy."""

import math
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from numbers import Integral, Real
from operator import itemgetter
from typing import Any

import numpy as np

from provfair.core.errors import InputError
from provfair.core.limits import MAX_REQUEST_ITEMS
from provfair.core.text import count, quoted
from provfair.data.arrays import Floats, Ints
from provfair.io.lists.masks import extremes, mask_limit
from provfair.serving.growing import NOBODY

LARGEST_SCORE = 1e100
HIGHEST_MASK, _MASK_RATIO = -999, 10
_WEIGHT_RANGE = 1e-30, 1e30


def as_list(values: Any, name: str) -> Sequence[Any]:
    """A list or tuple from any of those, an array, a series or a tensor."""
    if not isinstance(values, (list, tuple)):
        if hasattr(values, "tolist"):
            values = values.tolist()
        elif isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping):
            values = list(values)
        if not isinstance(values, list):
            raise InputError(f"`{name}` must be a list, not {quoted(values)}.")
    if len(values) > MAX_REQUEST_ITEMS:
        raise InputError(f"`{name}` has {len(values):,} values, and the limit is {MAX_REQUEST_ITEMS:,}.")
    return values  # type: ignore[no-any-return]


def key_of(value: object) -> str:
    """Ids are matched as text, so 7 and "7" are one item."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool) or not isinstance(value, Integral) or abs(int(value)) >> 512:
        shown = type(value).__name__ if isinstance(value, Integral) else quoted(value)
        raise InputError(f"An id must be text or an integer, not {shown}.")
    return str(int(value))


def keys_of(ids: Sequence[Any]) -> Sequence[str]:
    try:
        "".join(ids)  # the quickest test that all are text
    except TypeError:
        is_plain = set(map(type, ids)) == {int} and not max(max(ids), -min(ids)) >> 512
        return list(map(str if is_plain else key_of, ids))
    return ids


class Numbering:
    """Looks up candidates, and refuses repeats. This is a third of a request's time, so it is tuned."""

    def __init__(self, known: Mapping[str, int]) -> None:
        self._known = known
        self._marks = self._places = np.empty(0, np.int32)

    def of(self, ids: Sequence[Any]) -> tuple[Sequence[str], Ints]:
        """Their keys and numbers. Ids that are all found are all text, and need no other check."""
        try:
            numbers = _array(itemgetter(*ids)(self._known), len(ids)) if len(ids) > 1 else None
        except (KeyError, TypeError):
            numbers = None
        if numbers is not None and self._are_distinct(numbers):
            return ids, numbers
        keys = keys_of(ids)
        if len(set(keys)) < len(keys):
            ((repeated, times),) = Counter(keys).most_common(1)
            raise InputError(
                f"The item {quoted(repeated)} is a candidate {times} times. Give each item once."
            )
        return keys, _array(map(self._known.get, keys, repeat(NOBODY)), len(keys))

    def _are_distinct(self, numbers: Ints) -> bool:
        """Each item is marked with its place, and a repeat overwrites a mark."""
        if len(self._marks) < len(self._known):
            self._marks = np.empty(2 * len(self._known), np.int32)
        if len(self._places) != len(numbers):
            self._places = np.arange(len(numbers), dtype=np.int32)
        self._marks[numbers] = self._places
        return self._marks[numbers].tobytes() == self._places.tobytes()


@lru_cache(1024)
def _packer(size: int, code: str) -> Callable[..., bytes]:
    """Packing is twice as quick as NumPy's own conversion of a list."""
    return struct.Struct(f"{size}{code}").pack


def _array(numbers: Iterable[int], size: int) -> Ints:
    return np.frombuffer(_packer(size, "n")(*numbers), np.intp)


def scores_of(scores: Any, n_items: int) -> Floats:
    if isinstance(scores, np.ndarray) and scores.ndim == 1 and scores.dtype.kind in "fiu":
        values = scores.astype(np.float64, copy=False)
    else:
        scores = as_list(scores, "scores")
        try:
            values = np.frombuffer(_packer(len(scores), "d")(*scores))
        except (struct.error, OverflowError, TypeError):
            wrong = next((quoted(own) for own in scores if not isinstance(own, Real)), "one so large")
            raise InputError(f"A score must be a number, not {wrong}.") from None
    if len(values) != n_items:
        raise InputError(f"The request has {count(n_items, 'item')} and {count(len(values), 'score')}.")
    return values


def lowest_usable(scores: Floats, falling: Floats, keys: Sequence[str]) -> float:
    """Scores below this are masks, such as the -1e9 that a model gives to seen items, as in a table."""
    if (wild := ~(scores <= LARGEST_SCORE)).any():
        place = int(wild.argmax())
        raise InputError(
            f"The item {quoted(keys[place])} has the score {scores[place]}. A score must be a number up to "
            f"{LARGEST_SCORE:g}, or -inf to leave the item out."
        )
    # A few scores may lie apart by chance, so a mask must also be much further from 0 than those above it.
    finite = falling[falling >= -LARGEST_SCORE]
    sizes = np.maximum.accumulate(np.abs(finite))
    if ((finite[1:] <= HIGHEST_MASK) & (sizes[1:] > _MASK_RATIO * sizes[:-1])).any():
        return max(mask_limit(extremes(finite)), -LARGEST_SCORE)
    return -LARGEST_SCORE


def weight_of(weight: object) -> float:
    low, high = _WEIGHT_RANGE
    number = weight if isinstance(weight, Real) and not isinstance(weight, bool) else math.nan
    if number != 0 and (number < low or not number <= high):
        raise InputError(f"`weight` must be 0, or a number from {low:g} to {high:g}.")
    return float(number)
