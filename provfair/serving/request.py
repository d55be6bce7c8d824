"""One request: checking it, turning it into arrays, and choosing its list under the list rules."""

import math
import struct
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, repeat
from numbers import Integral, Real
from operator import itemgetter
from typing import Any

import numpy as np

from provfair.core.errors import InputError
from provfair.core.limits import MAX_K, MAX_REQUEST_ITEMS
from provfair.core.text import count, quoted
from provfair.data.arrays import Floats, Ints
from provfair.data.constraints import ListRules
from provfair.data.placeholders import HIGHEST_MASK, mask_limit
from provfair.serving.catalog import NOBODY

_SHORT = 256

LARGEST_SCORE = 1e100
_WEIGHT_RANGE = 1e-30, 1e30


# Choose one list under the list rules. Candidates are known by their places in falling order of score.


def falling_order(values: Floats) -> Ints:
    """Ties keep their order. For many values the unstable sort is far quicker, and right unless some tie."""
    negated = -values
    if len(values) > _SHORT:
        order = negated.argsort()
        if ((ordered := negated[order])[1:] != ordered[:-1]).all():
            return order
    return negated.argsort(kind="stable")


def best(values: Floats, k: int) -> Ints:
    """The places of the k highest values, best first."""
    if len(values) <= _SHORT or len(values) <= k:
        return (-values).argsort(kind="stable")[:k]
    places = np.flatnonzero(values >= np.partition(values, -k)[-k])
    return places[(-values[places]).argsort(kind="stable")[:k]]


class Chooser:
    """The rules for one request. A list maps positions from 0 to candidates, as `pins` does.

    Args:
        classes_of: a candidate's classes under the quota with this number.
        n_scored: the candidates after these are pinned items that came without a score.
        n_shown: the first so many pins are the earlier pages. Those without a score count as among the best.
    """

    def __init__(
        self,
        rules: ListRules,
        attention: Floats,
        n_scored: int,
        pins: Mapping[int, int],
        classes_of: Callable[[int, int], tuple[int, ...]],
        n_shown: int = 0,
    ) -> None:
        self._rules, self._attention, self._classes_of = rules, attention, classes_of
        self._k, self._n_scored = len(attention), n_scored
        self._n_unranked = sum(pins[position] >= n_scored for position in range(n_shown))
        self._top = min(self._k - self._n_unranked, n_scored)
        self._fixed = dict(pins)
        self._plain = self._greedy(range(n_scored))
        free = [position for position in range(min(rules.keep_top, self._k)) if position not in pins]
        self._fixed |= zip(free, self._plain, strict=False)
        del self._plain[: len(free)]
        if len(self._fixed) + len(self._plain) < self._top:
            self._lengthen()

    def _lengthen(self) -> None:
        """Items in many classes use up the quotas, so a short list is tried again with those going last."""
        quotas, places = range(len(self._rules.quotas)), range(self._n_scored)
        widths = [sum(len(self._classes_of(quota, place)) for quota in quotas) for place in places]
        for widest in range(max((widths[place] for place in self._plain), default=0) - 1, 0, -1):
            trial = self._greedy(sorted(places, key=lambda place: widths[place] > widest))
            self._plain = max(self._plain, sorted(trial), key=len)
            if len(self._fixed) + len(trial) == self._k:
                return

    def plain(self) -> Ints:
        """The best list by score that the rules allow."""
        return self._placed(self._plain)

    def boosted(self, values: Floats) -> Ints:
        """The best list by `values` that the rules allow. It is never shorter than the plain one."""
        order = falling_order(values[: self._n_scored]).tolist()
        chosen = self._greedy(order)
        return self._placed(chosen if len(chosen) >= len(self._plain) else self._exchanged(order))

    def _greedy(self, order: Iterable[int]) -> list[int]:
        """This is optimal for a matroid: `max_changes` alone, or one quota with one class for each item."""
        fixed = set(self._fixed.values())
        quotas = [(number, quota.most, Counter[int]()) for number, quota in enumerate(self._rules.quotas)]
        changes = sum(place >= self._top for place in fixed) - self._n_unranked
        most_changes = self._rules.max_changes

        def count(place: int) -> None:
            for number, _, counts in quotas:
                for value in self._classes_of(number, place):
                    counts[value] += 1

        def take(place: int) -> bool:
            nonlocal changes
            is_change = place >= self._top
            if (is_change and most_changes is not None and changes >= most_changes) or place in fixed:
                return False
            for number, most, counts in quotas:
                for value in self._classes_of(number, place):
                    if counts.get(value, 0) >= most:
                        return False
            count(place)
            changes += is_change
            return True

        for place in fixed:
            count(place)
        return list(islice(filter(take, order), self._k - len(fixed)))

    def _exchanged(self, order: list[int]) -> list[int]:
        """Where greedy choices block each other: improve the plain list, one exchange at a time."""
        rank = {place: rank for rank, place in enumerate(order)}
        chosen = sorted(self._plain, key=rank.__getitem__)
        for place in order:
            if rank[place] > rank[chosen[-1]]:
                break
            if place in chosen:
                continue
            # Offered first, the newcomer pushes out the worst of those that it conflicts with.
            if len(trial := self._greedy([place, *chosen])) == len(chosen) and trial[0] == place:
                (left,) = set(chosen) - set(trial)
                if rank[left] > rank[place]:
                    chosen = sorted(trial, key=rank.__getitem__)
        return chosen

    def _placed(self, chosen: list[int]) -> Ints:
        """The best of the chosen goes in the free slot with most attention. A short list closes up."""
        free = [position for position in range(self._k) if position not in self._fixed][: len(chosen)]
        free.sort(key=lambda position: -self._attention[position])
        placed = self._fixed | dict(zip(free, chosen, strict=True))
        return np.array([placed[position] for position in sorted(placed)], np.intp)


@dataclass(slots=True)
class Request:
    """The `ids` are as they were given, and the `keys` are their texts. Those past the `scores` are pinned.

    Attributes:
        pins: each fixed position, from 0, with the place of its item. The first `n_shown` are earlier pages.
    """

    ids: Sequence[Any]
    keys: Sequence[str]
    scores: Floats
    k: int
    weight: float
    excluded: Collection[str]
    pins: dict[int, int]
    n_shown: int = 0

    @classmethod
    def of(
        cls,
        items: object,
        scores: object,
        k: object,
        shown: object,
        exclude: object,
        pins: object,
        weight: object,
    ) -> "Request":
        ids = as_list(items, "items")
        keys = ids if ids and type(ids[0]) is str else keys_of(ids)  # `Numbering` checks the rest
        request = cls(
            ids,
            keys,
            _scores_of(scores, len(ids)),
            k if type(k) is int and 0 < k <= MAX_K else _length_of(k),
            1 if type(weight) is int and weight == 1 else _weight_of(weight),
            () if exclude is None else set(keys_of(as_list(exclude, "exclude"))),
            {},
        )
        if shown is not None or pins is not None:
            request._fix_positions(
                () if shown is None else as_list(shown, "shown"), {} if pins is None else pins
            )
        return request

    def _fix_positions(self, shown: Sequence[Any], pins: object) -> None:
        """Add any shown or pinned items that are not among the candidates."""
        self.n_shown, shown_keys = len(shown), set(keys_of(shown))
        if len(shown_keys) < len(shown):
            raise InputError("An item is in `shown` twice. Give the items of the earlier pages, in order.")
        if len(shown) + self.k > MAX_K:
            raise InputError(
                f"The list would have {len(shown) + self.k:,} positions, and the limit is {MAX_K:,}."
            )
        fixed = dict(enumerate(shown)) | _pins_of(pins, shown_keys, self.k)
        self.ids, self.keys = list(self.ids), list(keys_of(self.keys))
        places = dict(zip(self.keys, range(len(self.keys)), strict=True))
        for position, item in fixed.items():
            self.pins[position] = places.setdefault(key := key_of(item), len(self.keys))
            if self.pins[position] == len(self.keys):
                self.ids.append(item)
                self.keys.append(key)


def _pins_of(pins: object, shown: Collection[str], k: int) -> dict[int, Any]:
    """Each pinned item by its position from 0. One that an earlier page has shown is left out."""
    if not isinstance(pins, Mapping):
        raise InputError("`pins` must map items to positions, as in {'sku9': 1}.")
    by_position: dict[int, Any] = {}
    first, last = len(shown) + 1, len(shown) + k
    for item, position in pins.items():
        if (key := key_of(item)) in shown:
            continue
        if not (_is_integer(position) and first <= position <= last):
            raise InputError(f"The position of the pinned item {quoted(key)} must be from {first} to {last}.")
        if by_position.setdefault(int(position) - 1, item) is not item:
            raise InputError(f"Two items are pinned at position {position}.")
    if len(set(map(key_of, pins))) < len(pins):
        raise InputError("An item is pinned at two positions.")
    return by_position


def _is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _length_of(k: Any) -> int:
    if not (_is_integer(k) and 0 < k <= MAX_K):
        raise InputError(f"`k` must be a whole number from 1 to {MAX_K:,}.")
    return int(k)


def as_list(values: Any, name: str) -> Sequence[Any]:
    """A list or tuple from any of those, an array, a series or a tensor."""
    if type(values) is not list and not isinstance(values, tuple | list):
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
        if len(self._places) != len(numbers):
            self._places = np.arange(len(numbers), dtype=np.int32)
        try:
            self._marks[numbers] = self._places
        except IndexError:  # the catalog has grown
            self._marks = np.empty(2 * int(numbers.max()) + 1, np.int32)
            self._marks[numbers] = self._places
        return self._marks[numbers].tobytes() == self._places.tobytes()


@lru_cache(1024)
def _packer(size: int, code: str) -> Callable[..., bytes]:
    """Packing is twice as quick as NumPy's own conversion of a list."""
    return struct.Struct(f"{size}{code}").pack


def _array(numbers: Iterable[int], size: int) -> Ints:
    return np.frombuffer(_packer(size, "n")(*numbers), np.intp)


def _scores_of(scores: Any, n_items: int) -> Floats:
    if (
        type(scores) is not list
        and isinstance(scores, np.ndarray)
        and scores.ndim == 1
        and scores.dtype.kind in "fiu"
    ):
        values = scores.astype(np.float64, copy=False)
    else:
        scores = as_list(scores, "scores")
        try:
            values = np.frombuffer(_packer(len(scores), "d")(*scores))
        except (struct.error, OverflowError, TypeError):
            wrong = next((quoted(score) for score in scores if not isinstance(score, Real)), "one so large")
            raise InputError(f"A score must be a number, not {wrong}.") from None
    if len(values) != n_items:
        raise InputError(f"The request has {count(n_items, 'item')} and {count(len(values), 'score')}.")
    return values


def usable_order(scores: Floats, keys: Sequence[str]) -> tuple[Ints, Floats]:
    """The places of the scores that are not masks, best first, and those scores."""
    order = falling_order(scores)
    falling = scores[order]
    if not len(order) or (
        falling.item(0) <= LARGEST_SCORE and falling.item(-1) > HIGHEST_MASK
    ):  # NaN sorts last
        return order, falling
    if not (falling.item(0) <= LARGEST_SCORE and falling.item(-1) <= LARGEST_SCORE):
        place = int((scores <= LARGEST_SCORE).argmin())
        raise InputError(
            f"The item {quoted(keys[place])} has the score {scores[place]}. A score must be a number up to "
            f"{LARGEST_SCORE:g}, or -inf to leave the item out."
        )
    rising = falling[::-1].copy()
    n_usable = len(order) - int(rising.searchsorted(max(mask_limit(rising), -LARGEST_SCORE), "right"))
    return order[:n_usable], falling[:n_usable]


def _weight_of(weight: object) -> float:
    low, high = _WEIGHT_RANGE
    number = weight if isinstance(weight, Real) and not isinstance(weight, bool) else math.nan
    if number != 0 and (number < low or not number <= high):
        raise InputError(f"`weight` must be 0, or a number from {low:g} to {high:g}.")
    return float(number)
