"""Which providers gain and lose exposure between two sets of lists."""

from dataclasses import dataclass

import numpy as np

from provfair.evaluation.result import Result


@dataclass(frozen=True)
class ProviderChange:
    """One provider's share of all exposure, before and after. `group` is their own label, if any."""

    provider: str
    group: str | None
    before: float
    after: float


def provider_changes(before: Result, after: Result) -> list[ProviderChange]:
    """Every provider of `after`, from the greatest gain to the greatest loss. Empty without providers."""
    providers, new = after.catalog.providers, after.provider_exposure
    old_providers, old_exposure = before.catalog.providers, before.provider_exposure
    if providers is None or new is None or old_providers is None or old_exposure is None:
        return []
    earlier = dict(zip(old_providers.ids, old_exposure.tolist(), strict=True))
    old = np.array([earlier.get(provider, 0.0) for provider in providers.ids])
    labels = dict(enumerate(after.catalog.groups.names if after.catalog.groups else ()))
    return [
        ProviderChange(providers.ids[p], labels.get(int(providers.group[p])), float(old[p]), float(new[p]))
        for p in np.argsort(old - new, kind="stable").tolist()
    ]
