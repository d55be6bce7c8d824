"""The metrics on NumPy arrays. These check the arrays, then run the same code as `evaluate`."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from numpy.typing import ArrayLike

from provfair.core.errors import InputError, OptionError
from provfair.core.text import quoted, suggestion
from provfair.data.arrays import Floats
from provfair.data.from_arrays import groups_from
from provfair.metrics.array_inputs import inputs_from
from provfair.metrics.block import UserBlock
from provfair.metrics.inputs import BASELINE, CATALOG, GROUPS, PROVIDERS, MetricInputs
from provfair.metrics.metric import Metric, UserMetric
from provfair.metrics.registry import METRICS
from provfair.metrics.values import MetricValues

# The reasons that `evaluate` gives for these speak of tables.
_ARGUMENT_FOR = {
    GROUPS: "`groups`",
    CATALOG: "`groups` or n_items",
    PROVIDERS: "`providers`",
    BASELINE: "`baseline`",
}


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
