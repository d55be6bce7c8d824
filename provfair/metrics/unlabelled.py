"""What the disparities would be if every unlabelled item belonged to one group, for each group in turn."""

import numpy as np

from provfair.data.arrays import Floats
from provfair.metrics.inputs import MetricInputs
from provfair.metrics.metric import UndefinedError
from provfair.metrics.totals import Totals


def delta_e_best(totals: Totals) -> float:
    """The lowest ΔE if all unlabelled items were in one group."""
    return min(_gaps(totals))


def delta_e_worst(totals: Totals) -> float:
    """The highest ΔE if all unlabelled items were in one group."""
    return max(_gaps(totals))


def if_labelled(totals: Totals) -> dict[str, list[float]]:
    """The disparities of exposure by name, each with a value for every group that could take those items."""
    inputs = totals.inputs
    if "exposure" not in totals.shares:
        return {}
    received = totals.received.get("all_credited", totals.received["exposure"]).sum(axis=1)
    exposure = (received[:-1] + received[-1] * np.eye(len(inputs.groups))) / received.sum()
    exposure, targets = exposure[:, inputs.measured], _moved_targets(inputs)[:, inputs.measured]
    ratios = np.divide(exposure, targets, out=np.full_like(exposure, np.inf), where=targets > 0)
    values = {
        "delta_e": np.abs(exposure - targets).max(axis=1),
        "shortfall_e": (targets - exposure).max(axis=1, initial=0),
        "exposure_ratio": ratios.min(axis=1),
    }
    return {name: cases.tolist() for name, cases in values.items() if np.isfinite(cases).all()}


def _gaps(totals: Totals) -> list[float]:
    if not (values := if_labelled(totals)):
        raise UndefinedError("no listed item is labelled")
    return values["delta_e"]


def _moved_targets(inputs: MetricInputs) -> Floats:
    """Groups × groups: in each row, the targets if that row's group took the unlabelled items."""
    groups, target = inputs.groups, inputs.target
    assert target is not None
    weights = inputs.groups.listable * (inputs.training_counts if target.name == "interactions" else 1)
    moved = groups.totals(weights) + weights[~groups.labelled].sum() * np.eye(len(groups))
    follows = np.full(len(groups), target.name != "equal")
    follows[list(target.named)] = False
    targets = np.tile(target.shares, (len(groups), 1))
    moved = moved[:, follows]
    sums = moved.sum(axis=1, keepdims=True)
    targets[:, follows] = target.shares[follows].sum() * moved / np.where(sums > 0, sums, 1)
    return targets
