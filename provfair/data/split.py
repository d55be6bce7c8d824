"""Filtering interactions, and splitting each user's into training, validation and test."""

import re
from fractions import Fraction
from math import ceil

import numpy as np

from provfair.core.errors import OptionError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Bools, Floats, Ints, offsets_of, stable_argsort
from provfair.data.interactions import Interactions

Ratios = tuple[Fraction, Fraction, Fraction]

TRAIN, VALIDATION, TEST = range(3)
_RATIO = re.compile(r"\s*(\d{1,9}(?:\.\d{0,20})?|\.\d{1,20})%?\s*")


def parse_ratios(text: str) -> Ratios:
    """Three exact fractions that add up to 1.

    >>> [str(part) for part in parse_ratios("70,10,20")]
    ['7/10', '1/10', '1/5']
    """
    matches = [_RATIO.fullmatch(part) for part in re.split("[,/:]", text)]
    parts = [Fraction(match[1]) for match in matches if match]
    total = sum(parts)
    if len(matches) != 3 or len(parts) != 3 or not parts[0] or total not in (1, 10, 100):
        raise OptionError(
            f"{option('ratios')} takes the parts for training, validation and test, which add up to 100 or "
            f"to 1, such as 70,10,20 or 80,0,20. The first is above 0. {quoted(text)} is not that."
        )
    return parts[0] / total, parts[1] / total, parts[2] / total


def split_of_rows(users: Ints, order_by: Ints | Floats, ratios: Ratios) -> Ints:
    """`TRAIN`, `VALIDATION` or `TEST` for each row.

    A user's n rows are put in order, with ties in file order. Position p trains if p < ratios[0]·n, and
    validates if p < (ratios[0] + ratios[1])·n.

    >>> split_of_rows(np.zeros(5, int), np.array([5, 4, 3, 2, 1]), parse_ratios("60,20,20")).tolist()
    [2, 1, 0, 0, 0]
    """
    lengths = np.bincount(users)
    positions = np.empty(len(users), np.int32)
    starts = np.repeat(offsets_of(lengths)[:-1], lengths)
    by_time = stable_argsort(order_by)
    positions[by_time[stable_argsort(users[by_time])]] = np.arange(len(users)) - starts
    distinct, length_of_user = np.unique(lengths, return_inverse=True)
    splits = np.zeros(len(users), np.int8)
    for edge in (ratios[0], ratios[0] + ratios[1]):
        first_beyond = np.array([ceil(edge * int(length)) for length in distinct], np.int32)
        splits += positions >= first_beyond[length_of_user][users]
    return splits


def dense_core(pairs: Interactions, min_user: int, min_item: int) -> Bools:
    """The k-core: the rows left after repeatedly dropping users and items with too few interactions."""
    kept = np.ones(len(pairs), np.bool_)
    while True:
        users, items = pairs.users[kept], pairs.items[kept]
        enough = (np.bincount(users)[users] >= min_user) & (np.bincount(items)[items] >= min_item)
        if enough.all():
            return kept
        kept[np.flatnonzero(kept)[~enough]] = False
