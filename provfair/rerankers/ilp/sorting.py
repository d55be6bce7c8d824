"""Karimi's program without floors or caps: each user takes their best k after a shift of the scores."""

from typing import NamedTuple

import numpy as np

from provfair.core.progress import Update
from provfair.data.arrays import Floats, Ints
from provfair.rerankers.base import Problem
from provfair.rerankers.shared import best_slots

_MOST_HALVINGS = 200
_SAME_SHIFT = 1 + 1e-12
_SAME_IMBALANCE = 1e-6
ROUNDING = 1e-9
"""A total imbalance that is this close to 0 is 0."""


class Imbalances(NamedTuple):
    """Each item's imbalance as F counts it, and as it is applied to the scores.

    The two differ for an unlabelled item. F does not count it, but its score is shifted like a majority
    item's. Otherwise F could be lowered by listing it in place of one.
    """

    counted: Floats
    applied: Floats


class _Selection(NamedTuple):
    shift: float
    slots: Ints
    total: float


def shifted_top(problem: Problem, imbalances: Floats, shift: float) -> Ints:
    """The slots with the highest score − shift·imbalance. `imbalances` has one value per slot."""
    return best_slots(problem.candidates.offsets, problem.scores - shift * imbalances, problem.plain.offsets)


def score_range(problem: Problem) -> float:
    """The widest gap between two scores, or 1 when all are equal."""
    return float(problem.scores.max()) - float(problem.scores.min()) or 1.0


def closest_to_zero(problem: Problem, imbalances: Imbalances) -> tuple[float, Ints]:
    """The shift of 0 or more whose lists have the total imbalance nearest to 0, and their slots.

    The total never rises with the shift, so bisection finds where it crosses 0. Users who tie there are
    indifferent, and just enough of them switch.
    """
    counted, applied = (values[problem.candidates.items] for values in imbalances)

    def select(shift: float) -> _Selection:
        slots = shifted_top(problem, applied, shift)
        return _Selection(shift, slots, float(counted[slots].sum()))

    low = select(0.0)
    steps = np.diff(np.unique(applied))
    if low.total <= ROUNDING or not len(steps):
        return low.shift, low.slots
    # At this shift, imbalance alone decides between any two items that differ in it.
    high = select(2 * score_range(problem) / max(float(steps.min()), _SAME_IMBALANCE))
    goal = max(high.total, 0) + ROUNDING
    if low.total <= goal:
        return low.shift, low.slots

    for halving in range(_MOST_HALVINGS):
        if high.shift <= low.shift * _SAME_SHIFT:
            break
        problem.progress(Update("Searching for λ", halving))
        middle = select((low.shift + high.shift) / 2)
        if abs(middle.total) <= ROUNDING:
            return middle.shift, middle.slots
        low, high = (middle, high) if middle.total > goal else (low, middle)

    changes = np.cumsum(counted[high.slots] - counted[low.slots])
    totals = low.total + np.append(0, changes)[problem.plain.offsets]
    switched = problem.plain.offsets[np.argmin(np.abs(totals))]
    slots = np.append(high.slots[:switched], low.slots[switched:])
    return (low.shift if np.array_equal(slots, low.slots) else high.shift), slots
