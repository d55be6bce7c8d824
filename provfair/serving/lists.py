"""Choose one list under the list rules. Candidates are known by their places in falling order of score."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import islice

import numpy as np

from provfair.data.arrays import Floats, Ints
from provfair.data.constraints import ListRules

_SHORT = 256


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
        changes, most_changes = (
            sum(place >= self._top for place in fixed) - self._n_unranked,
            self._rules.max_changes,
        )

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
