"""The metrics on NumPy arrays. These check the arrays, then run the same code as `evaluate`."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_K, MAX_REQUESTS
from provfair.core.text import quoted, suggestion
from provfair.data.arrays import Bools, Floats
from provfair.data.attention import Attention
from provfair.data.catalog import Providers
from provfair.data.from_arrays import groups_from, interactions_from, labels_from, lists_from
from provfair.data.groups import no_groups
from provfair.data.target import resolve_target
from provfair.metrics.block import UserBlock
from provfair.metrics.inputs import BASELINE, CATALOG, GROUPS, PROVIDERS, Baseline, MetricInputs
from provfair.metrics.metric import Metric, MetricValues, UserMetric
from provfair.metrics.registry import METRICS

# The reasons that `evaluate` gives for these speak of tables.
_ARGUMENT_FOR = {
    GROUPS: "`groups`",
    CATALOG: "`groups` or n_items",
    PROVIDERS: "`providers`",
    BASELINE: "`baseline`",
}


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


def measure(
    lists: ArrayLike,
    *,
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
    metrics: Sequence[str] | None = None,
) -> dict[str, float]:
    """Measure lists that are given as arrays. Items are integers from 0.

    Args:
        lists: users × positions of items, best first. -1 marks an empty position.
        k: how many positions count. By default all, or as many as `attention` has weights.
        test: each user's relevant items, as a collection for each user, an array padded with -1, or a
            users × items matrix that is sparse or boolean.
        train: each user's training items, in the same forms.
        groups: a label for each item (None or -1 if unlabelled), or an items × groups array of shares.
        target: each group's fair share: "catalog" (the default), "equal", "interactions", or shares by label.
        group: the label of the one group whose gap to measure. By default the worst group's.
        scores: the score of each item in `lists`, in the same shape.
        providers: each item's provider, in the same forms as `groups`.
        n_items: the size of the catalog, if there are no `groups`.
        attention: "log" (the default), "uniform", "geometric:0.85", or a weight for each position.
        traffic: how often each list is shown.
        exclude: the items that have left the catalog, as their numbers or as a boolean for each item.
        baseline: the same users' earlier lists, in the form of `lists`.
        metrics: the names of the metrics to measure. One that cannot be measured is an `InputError`.

    Returns:
        The metrics by name. By default, all those that the arguments are enough for.

    >>> measure([[0, 1], [2, -1]], test=[{1}, {0, 2}], metrics=["recall", "mrr"])
    {'recall': 0.75, 'mrr': 0.75}
    """
    inputs = inputs_from(
        lists,
        k,
        test,
        train,
        groups,
        target,
        group,
        scores,
        providers,
        n_items,
        attention,
        traffic,
        exclude,
        baseline,
    )
    names = [metrics] if isinstance(metrics, str) else metrics
    measured = MetricValues.of(inputs, {name: _usable(name, inputs) for name in names} if names else METRICS)
    for name, reason in measured.null_reasons.items() if names else ():
        raise InputError(f"Cannot measure {name}: {reason}.")
    return measured.values


def per_user(metric: str, lists: ArrayLike, **arguments: Any) -> Floats:
    """Each user's value of a metric that is a mean over users.

    Args:
        metric: its name, such as "ndcg" or "diversity".
        lists: as in `measure`, which describes the other arguments too.

    Returns:
        A value for each row of `lists`. It is NaN for a user whom the mean leaves out.

    >>> per_user("recall", [[0, 1], [2, 3], [0, 1]], test=[{1}, {0, 2}, set()]).tolist()
    [1.0, 0.5, nan]
    """
    inputs = inputs_from(lists, **arguments)
    definition = _usable(metric, inputs)
    if not isinstance(definition, UserMetric):
        means = [name for name, other in METRICS.items() if isinstance(other, UserMetric)]
        raise OptionError(f"{metric} is not a mean over users. Those are {', '.join(means)}.")
    return definition.per_user(UserBlock(inputs, 0, inputs.lists.n_users))


def group_exposure(
    lists: ArrayLike,
    groups: ArrayLike,
    *,
    k: int | None = None,
    attention: str | Sequence[float] | None = None,
    traffic: ArrayLike | None = None,
) -> dict[Any, float]:
    """Each group's share of the exposure.

    Args:
        lists, groups, k, attention, traffic: as in `measure`.

    Returns:
        The shares by label, or by column for an array of shares. They add up to 1.

    >>> group_exposure([[0], [1], [2], [2]], ["a", "b", "b"])
    {'a': 0.25, 'b': 0.75}
    """
    inputs = inputs_from(lists, k, groups=groups, attention=attention, traffic=traffic)
    shares = MetricValues.of(inputs, {}).totals.shares.get("exposure")
    if shares is None:
        raise InputError("Cannot measure exposure: no listed item is labelled.")
    return {label: share.value for label, share in zip(groups_from(groups)[1], shares, strict=True)}


@cache
def function_for(name: str) -> Callable[..., float]:
    """`measure` for one metric."""

    def function(lists: ArrayLike, **arguments: Any) -> float:
        return measure(lists, metrics=[name], **arguments)[name]

    function.__name__ = function.__qualname__ = name
    function.__module__ = "provfair.metrics"  # where pickle looks it up
    function.__doc__ = f"{METRICS[name].meaning}. It takes the arguments of `measure`, and returns a number."
    return function


def _usable(name: str, inputs: MetricInputs) -> Metric:
    if name not in METRICS:
        raise OptionError(f"{quoted(name)} is not a metric.{suggestion(name, list(METRICS))}")
    if need := METRICS[name].unmet_need(inputs):
        reason = f"give {_ARGUMENT_FOR[need]}" if need in _ARGUMENT_FOR else need.reason
        raise InputError(f"Cannot measure {name}: {reason}.")
    return METRICS[name]
