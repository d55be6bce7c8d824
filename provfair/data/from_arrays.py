"""Lists, groups and interactions from a caller's arrays. Items are integers from 0, and -1 is padding."""

from collections.abc import Hashable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from provfair.core.errors import InputError
from provfair.core.limits import MAX_GROUPS
from provfair.data.arrays import Csr, Ints, offsets_of
from provfair.data.groups import Groups, label_key
from provfair.data.interactions import NO_INTERACTIONS, Interactions, pair_keys
from provfair.data.placeholders import extremes, mask_limit
from provfair.data.ranked import Ranked

_UNLABELLED = {"None", "-1", "nan", "<NA>"}


def lists_from(lists: ArrayLike, scores: ArrayLike | None = None, name: str = "lists") -> tuple[Ranked, int]:
    """The lists of a users × positions array, and its width. An item after padding keeps its position."""
    items = _array(lists, name)
    if items.ndim != 2 or not items.size:
        raise InputError(f"`{name}` must be users × positions, and its shape is {items.shape}.")
    items = _items(items, name)
    if scores is not None:
        scores = _array(scores, "scores", -np.inf)
        if scores.shape != items.shape:
            raise InputError(f"`scores` has the shape {scores.shape}, and `{name}` has {items.shape}.")
        if scores.dtype.kind in "iuf":
            items = np.where(scores <= np.float64(mask_limit(extremes(scores[items >= 0]))), -1, items)
    filled, ordered = items >= 0, np.sort(items, axis=1)
    if not filled.any():
        raise InputError(f"`{name}` has nothing but padding.")
    for row, column in np.argwhere((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0))[:1]:
        raise InputError(f"Row {row} of `{name}` has item {ordered[row, column]} twice.")
    if scores is not None:
        scores = scores[filled]
        if scores.dtype.kind not in "iuf" or not np.isfinite(scores).all():
            raise InputError(f"`scores` must be finite numbers, except where `{name}` has padding.")
    positions = np.nonzero(filled)[1] if (filled[:, 1:] > filled[:, :-1]).any() else None
    return Ranked(offsets_of(filled.sum(axis=1)), items[filled], scores, positions), items.shape[1]


def candidates_from(scores: ArrayLike, items: ArrayLike | None, n_items: int) -> Ranked:
    """Each user's candidates, best first, without the masked ones. Ties go to the earlier column."""
    scores = _array(scores, "scores", -np.inf)
    if scores.ndim != 2 or scores.dtype.kind not in "iuf":
        raise InputError(
            f"`scores` must be numbers for users × items, not {scores.dtype} of shape {scores.shape}."
        )
    if items is None and scores.shape[1] != n_items:
        raise InputError(
            f"`scores` has {scores.shape[1]:,} columns, and `groups` has {n_items:,} items. If the columns "
            "are each user's own candidates, give `items`."
        )
    items = np.broadcast_to(np.arange(n_items), scores.shape) if items is None else _array(items, "items")
    if items.shape != scores.shape:
        raise InputError(f"`scores` has the shape {scores.shape}, and `items` has {items.shape}.")
    items = np.where(scores == -np.inf, -1, _items(items, "items"))
    if (largest := items.max(initial=-1)) < 0:
        raise InputError("There are no candidates: `scores` has no finite value outside the padding.")
    if largest >= n_items:
        raise InputError(
            f"`items` has an item {largest}, but `groups` has {n_items:,} items, numbered from 0."
        )
    scores = scores if scores.dtype == np.float32 else scores.astype(np.float64, copy=False)
    order = np.argsort(-scores, axis=1, kind="stable")
    items, scores = (np.take_along_axis(array, order, axis=1) for array in (items, scores))
    return lists_from(items, scores, "items")[0].without_gaps()


def interactions_from(given: Any, n_users: int, name: str) -> Interactions:
    """From a collection of items for each user, a padded array, or a sparse or boolean matrix."""
    if given is None:
        return NO_INTERACTIONS
    if hasattr(given, "columns"):
        raise InputError(f"`{name}` is a data frame. Give an array, or pass the frames to `evaluate`.")
    if isinstance(given, np.ndarray):
        given = _array(given, name, False if given.dtype == np.bool_ else -1)
    if hasattr(given, "tocsr") or (isinstance(given, np.ndarray) and given.ndim == 2):
        n_rows, (users, items) = given.shape[0], _cells(given)
    else:
        try:
            if isinstance(given, dict | set):
                raise TypeError
            n_rows, users = len(given), np.repeat(np.arange(len(given)), [len(row) for row in given])
        except TypeError:
            raise InputError(
                f"`{name}` must have a row of items for each user, in the order of `lists`."
            ) from None
        items = np.array(list(chain.from_iterable(given)))
    if n_rows != n_users:
        raise InputError(f"`{name}` has {n_rows:,} rows, and `lists` has {n_users:,}.")
    items = _items(items, name)
    keys = np.sort(pair_keys(Interactions(users, items))[items >= 0])
    is_repeat = np.diff(keys, prepend=-1) == 0
    is_matrix = (keys[is_repeat].astype(np.int32) == 0).any() or (is_repeat.any() and items.max() == 1)
    if is_matrix and np.ptp(np.bincount(users, minlength=n_users)) == 0:
        raise InputError(
            f"A row of `{name}` has 0 or 1 more than once. If it is users × items, make it boolean or "
            "sparse. If the rows are items, pad them with -1."
        )
    keys = keys[~is_repeat]
    return Interactions((keys >> 32).astype(np.int32), keys.astype(np.int32))


def groups_from(given: ArrayLike) -> tuple[Groups, list[Any]]:
    """The `groups` argument, which needs enough groups to compare. See `labels_from`."""
    groups, labels = labels_from(given, "groups")
    if not 2 <= len(groups) <= MAX_GROUPS:
        raise InputError(f"`groups` must have from 2 to {MAX_GROUPS} groups, and has {len(groups):,}.")
    return groups, labels


def labels_from(given: ArrayLike, name: str) -> tuple[Groups, list[Any]]:
    """From a label for each item, or items × groups of shares. It also returns the groups' own labels."""
    # As objects, since NumPy would turn a -1 or a NaN among texts into a text.
    array = given if isinstance(given, np.ndarray) else np.array(given, object)
    if array.ndim == 1 and all(isinstance(label, Hashable) for label in array.tolist()):
        # pandas makes floats of whole numbers as soon as one is missing.
        cells = [int(c) if isinstance(c, float) and c.is_integer() else c for c in array.tolist()]
        distinct = [label for label in dict.fromkeys(cells) if str(label) not in _UNLABELLED]
        labels = sorted(distinct, key=lambda label: label_key(str(label)))
        if len({label_key(str(label)) for label in labels}) < len(labels):
            raise InputError(f"Some labels in `{name}` differ only in case, spaces or type.")
        numbers = {label: number for number, label in enumerate(labels)}
        columns = np.array([numbers.get(label, -1) for label in cells], np.int64)
        members = Csr.of(np.flatnonzero(columns >= 0), columns[columns >= 0], (len(cells), len(labels)))
    elif array.ndim == 2:
        shares = _array(array.tolist() if array.dtype == object else array, name, 0)
        if shares.dtype.kind not in "biuf" or not (np.isfinite(shares) & (shares >= 0)).all():
            raise InputError(f"The shares in `{name}` must be finite numbers, and not negative.")
        labels, (rows, columns) = list(range(shares.shape[1])), np.nonzero(shares)
        members = Csr.of(rows, columns, (len(shares), len(labels)), shares[rows, columns])
    else:
        raise InputError(
            f"`{name}` must be a label for each item, or items × groups, not of shape {array.shape}."
        )
    if not len(members.data):
        raise InputError(f"No item has a label in `{name}`.")
    return Groups(name, tuple(map(str, labels)), members, len(array)), labels


def _cells(matrix: Any) -> tuple[Ints, Ints]:
    if hasattr(matrix, "tocsr") or matrix.dtype == np.bool_:
        users, items = matrix.nonzero()
        return users, items
    return np.repeat(np.arange(len(matrix)), matrix.shape[1]), matrix.ravel()


def _array(given: ArrayLike, name: str, masked: float = -1) -> NDArray[Any]:
    """`masked` stands in for the masked cells of a masked array."""
    try:
        return np.where(np.ma.getmask(given), masked, given) if np.ma.is_masked(given) else np.asarray(given)
    except ValueError:
        raise InputError(f"The rows of `{name}` differ in length. Pad the short ones with -1.") from None


def _items(items: NDArray[Any], name: str) -> Ints:
    if items.size and (items.dtype.kind not in "iu" or items.min() < -1 or items.max() >= 2**31 - 1):
        raise InputError(f"The items in `{name}` must be integers from 0, or -1 for padding.")
    return items.astype(np.int32, copy=False)
