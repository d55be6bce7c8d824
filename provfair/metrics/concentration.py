"""How exposure is shared among single providers."""

import numpy as np

from provfair.data.arrays import Csr, Floats, to_scipy
from provfair.data.catalog import Classes
from provfair.data.gini import gini_index
from provfair.metrics.metric import UndefinedError
from provfair.metrics.totals import Totals

_PROVIDERS_PER_TOP_PROVIDER = 100
_LISTS_PER_BLOCK = 2**14


def provider_gini(totals: Totals) -> float:
    """How unevenly providers share exposure.

    The Gini index is 0 when all get the same, and (n−1)/n when one of n gets everything.
    """
    return gini_index(_active_exposure(totals))


def providers_shown(totals: Totals) -> float | None:
    """The share of providers with any exposure."""
    return share_shown(_active_exposure(totals))


def top_provider_share(totals: Totals) -> float | None:
    """Exposure that goes to the top 1% of providers."""
    return top_share(_active_exposure(totals))


def most_of_one_class(totals: Totals, classes: Classes) -> int:
    """The most items of one class in a list. It takes a pass of its own, so it is measured on request."""
    inputs, most = totals.inputs, 0
    for _, block in inputs.lists.blocks(_LISTS_PER_BLOCK):
        lists = block.shown(inputs.k, inputs.rank_gaps)
        slots = Csr(np.ones(len(lists.items)), lists.items, lists.offsets, (lists.n_users, inputs.n_items))
        most = max(most, int((to_scipy(slots) @ classes.items).data.max(initial=0)))
    return most


def share_shown(exposure: Floats) -> float | None:
    """The share of these providers that have any exposure. None if there are no providers."""
    return int(np.count_nonzero(exposure)) / len(exposure) if len(exposure) else None


def top_share(exposure: Floats) -> float | None:
    """The part of these providers' exposure that the most exposed ⌈1%⌉ have. None if they have none."""
    if not exposure.any():
        return None
    n_rest = len(exposure) + len(exposure) // -_PROVIDERS_PER_TOP_PROVIDER
    return min(float(np.partition(exposure, n_rest)[n_rest:].sum() / exposure.sum()), 1.0)


def _active_exposure(totals: Totals) -> Floats:
    exposure, active = totals.provider_exposure, totals.inputs.active_providers
    if exposure is not None and active is not None:
        exposure = exposure[active]
    if exposure is None or not exposure.any():
        raise UndefinedError("no listed item has a provider")
    return exposure
