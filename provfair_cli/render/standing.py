"""Where each group stands against its target, and which of them are harmed."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from provfair.core.units import share
from provfair.data.target import harm_of
from provfair.evaluation.result import Result

FAR_BELOW = 0.8
"""The four-fifths rule: a group with less of its target than this is harmed, however small it is."""
_ROUNDING = 0.001  # twice the tolerance of re-ranking


class Standing(NamedTuple):
    name: str
    exposure: float
    target: float

    @property
    def gap(self) -> float:
        return self.exposure - self.target

    @property
    def ratio(self) -> float:
        return self.exposure / self.target if self.target else float("inf")

    @property
    def part_of_target(self) -> str:
        """Rounding never makes it none, or hides that a harmed group lacks some."""
        text = f"{self.ratio:,.0%}"
        return (
            share(self.ratio)
            if (text == "0%" and self.exposure) or (text == "100%" and self.is_harmed)
            else text
        )

    @property
    def harm(self) -> float:
        return float(harm_of(np.array(self.exposure), np.array(self.target)))

    @property
    def is_harmed(self) -> bool:
        return self.gap < -_ROUNDING or self.ratio < FAR_BELOW

    @property
    def is_favoured(self) -> bool:
        return self.gap > _ROUNDING


def standings(groups: Mapping[str, Mapping[str, float | None]], only: str | None = None) -> list[Standing]:
    """From the most harmed to the most favoured. `only` is the one group that is measured, if any."""
    measured = [
        Standing(name, exposure, target)
        for name, row in groups.items()
        if only == name or only not in groups
        if (exposure := row["exposure"]) is not None and (target := row["target"]) is not None
    ]
    return sorted(measured, key=lambda own: (-own.harm, own.gap))


class Concentration(NamedTuple):
    """Of a group's providers: how many there are, how many have half of its exposure, and how many none."""

    providers: int
    with_half: int
    unshown: int


def concentration(result: Result, group: str) -> Concentration | None:
    """None if the group's providers are not known, or none of them is shown."""
    catalog, groups = result.catalog, result.attribute
    if catalog.providers is None or result.groups[group]["top_provider_share"] is None:
        return None
    number = groups.names.index(group)
    exposure = result.item_exposure
    if catalog.provider_labels(groups) is None:  # the label is the items', and a provider may have others
        exposure = exposure * groups.part(number)
    own = catalog.providers.totals(exposure)[catalog.providers_in(groups, number) & catalog.active_providers]
    if not own.any():
        return None
    own.sort()
    running = own[::-1].cumsum()
    return Concentration(len(own), int((running < running[-1] / 2).sum()) + 1, int((own == 0).sum()))
