"""Checking a caller's arrays against each other, and making the inputs of metrics from them."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_K, MAX_REQUESTS
from provfair.data.arrays import Bools, Floats
from provfair.data.attention import Attention
from provfair.data.catalog import Providers
from provfair.data.from_arrays import groups_from, interactions_from, labels_from, lists_from
from provfair.data.groups import no_groups
from provfair.data.target import resolve_target
from provfair.metrics.baseline import Baseline
from provfair.metrics.inputs import MetricInputs


def inputs_from(
    lists: ArrayLike,
    k: int | None = None,
    test: Any = None,
    train: Any = None,
    groups: ArrayLike | None = None,
    target: str | Mapping[Any, float] | None = None,
    group: object = None,
    scores: ArrayLike | None = None,
    providers: ArrayLike | None = None,
    n_items: int | None = None,
    attention: str | Sequence[float] | None = None,
    traffic: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    baseline: ArrayLike | None = None,
) -> MetricInputs:
    """`measure` describes the arguments."""
    (ranked, width), model = lists_from(lists, scores), Attention.of(attention)
    k = (model.default_k or width) if k is None else k
    for name, value, most in (("k", k, MAX_K), ("n_items", n_items, 2**31 - 1)):
        if value is not None and not (isinstance(value, int | np.integer) and 1 <= value <= most):
            raise OptionError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}.")
    test, train = (
        interactions_from(pairs, ranked.n_users, name) for name, pairs in (("test", test), ("train", train))
    )
    labelled = None if groups is None else groups_from(groups)[0]
    owners = None if providers is None else labels_from(providers, "providers")[0]

    sizes = {given.catalog_size for given in (labelled, owners) if given is not None} | {n_items} - {None}
    if len(sizes) > 1:
        raise InputError(f"`groups`, `providers` and n_items disagree on the number of items: {sizes}.")
    size = next(iter(sizes), None)
    largest = max(int(given.items.max(initial=0)) for given in (ranked, test, train))
    if size is not None and largest >= size:
        raise InputError(f"There is an item {largest}, but the catalog has {size} items, numbered from 0.")
    if labelled is None:
        labelled = replace(no_groups(size or largest + 1), catalog_size=size or 0)

    if exclude is not None:
        if size is None:
            raise InputError("`exclude` takes items out of the catalog: give `groups` or n_items.")
        labelled = replace(labelled, excluded=excluded_from(exclude, size))
        if not (labelled.listable & (labelled.labelled | (not labelled))).any():
            raise InputError("`exclude` leaves no item in the catalog, or none with a label.")

    label = None if group is None else str(group)
    labelled.measured(label)  # refuses a label that no group has
    links = Providers(owners.names, owners.members) if owners else None
    return MetricInputs(
        ranked,
        int(k),
        labelled,
        resolve_target(target, labelled, train),
        label,
        links,
        train,
        test,
        attention=model,
        traffic=None if traffic is None else traffic_from(traffic, ranked.n_users),
        active_providers=links.with_any(labelled.listable) if links and exclude is not None else None,
        baseline=None if baseline is None else _baseline_from(baseline, ranked.n_users),
    )


def traffic_from(given: ArrayLike, n_users: int) -> Floats:
    """The `traffic` argument: a number of requests for each user."""
    traffic = np.asarray(given)
    if traffic.shape != (n_users,) or traffic.dtype.kind not in "iuf":
        raise InputError(f"`traffic` must have a number for each of the {n_users:,} users.")
    if not (((traffic >= 0) & (traffic <= MAX_REQUESTS)).all() and traffic.any()):
        raise InputError(f"The numbers in `traffic` must be from 0 to {MAX_REQUESTS:.0e}, and not all 0.")
    return traffic.astype(np.float64)


def excluded_from(given: Any, n_items: int) -> Bools:
    """The `exclude` argument: a collection of items, or a boolean for each item."""
    items = np.asarray(list(given) if isinstance(given, Set) else given)
    if items.dtype == np.bool_ and items.shape == (n_items,):
        return items
    if items.ndim != 1 or (
        items.size and (items.dtype.kind not in "iu" or items.min() < 0 or items.max() >= n_items)
    ):
        raise InputError(f"`exclude` must be items from 0 to {n_items - 1:,}, or a boolean for each item.")
    return np.bincount(items.astype(np.intp), minlength=n_items) > 0


def _baseline_from(given: ArrayLike, n_users: int) -> Baseline:
    lists = lists_from(given, name="baseline")[0]
    if lists.n_users != n_users:
        raise InputError(f"`baseline` has {lists.n_users:,} rows, and `lists` has {n_users:,}.")
    return Baseline(lists)
