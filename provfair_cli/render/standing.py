"""Where each group stands against its target, and which of them are harmed."""

from collections.abc import Mapping
from typing import NamedTuple

from provfair.evaluation.group_table import providers_by_group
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
    def harm(self) -> float:
        """The shortfall, times its part of the target.

        The shortfall alone would always name a large group, and the ratio alone a group of one item.
        """
        return -self.gap * (1 - self.ratio) if self.gap < 0 else 0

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
    catalog, exposure = result.catalog, result.provider_exposure
    groups = next((own for own in catalog.attributes if own.by == result.by and group in own.names), None)
    if groups is None or exposure is None or result.groups[group]["top_provider_share"] is None:
        return None
    members = providers_by_group(catalog, groups)[list(groups.names).index(group)]
    own = exposure[members[catalog.active_providers[members]]]
    own.sort()
    running = own[::-1].cumsum()
    return Concentration(len(own), int((running < running[-1] / 2).sum()) + 1, int((own == 0).sum()))
