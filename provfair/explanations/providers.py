"""Every provider's totals, as the rows of a table."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.data.arrays import Floats, Ints, cell_rows
from provfair.data.catalog import Providers
from provfair.data.groups import POPULARITY
from provfair.evaluation.group_table import GroupProviders
from provfair.explanations.funnel import Funnel
from provfair.explanations.steps import Step, Steps


def providers_of(steps: Steps) -> Providers:
    if (providers := steps.run.catalog.providers) is None:
        raise InputError(
            f"No column says who provides each item of {steps.system.name}. Give "
            f"{option('providers', 'FILE')} a table that has one, and if need be name it with "
            f"{option('column', 'provider=NAME')}."
        )
    return providers


def label_of(providers: Providers, number: int) -> str:
    """A provider's name, or else their id. An id of several words is a name."""
    provider_id, name = providers.ids[number], providers.names[number] if providers.names is not None else ""
    return name or (provider_id if " " in provider_id else f"provider {provider_id}")


def group_labels(steps: Steps) -> dict[str, list[str]]:
    """For each attribute, each provider's groups, joined with |."""
    catalog, labels = steps.run.catalog, {}
    for groups in steps.system.context.attributes:
        if groups and groups.by != POPULARITY:
            labels[groups.by] = group_names = [""] * len(providers_of(steps).ids)
            for name, members in zip(groups.names, GroupProviders(catalog, groups).numbers, strict=True):
                for provider in members.tolist():
                    group_names[provider] += f"|{name}" if group_names[provider] else name
    return labels


def provider_records(steps: Steps, baseline: Steps | None) -> Iterator[dict[str, Any]]:
    """A row for each provider, most exposed first. Those that only the baseline has come last."""
    providers, slots = providers_of(steps), steps.slots["exposure"]

    def in_full(values: Floats) -> Floats:
        """Sum by provider. A shared item counts in full for each of its providers."""
        links = providers.links
        return np.bincount(links.indices, values[cell_rows(links)], len(providers.ids)).astype(np.float64)

    def counted(step: Step) -> list[float | None]:
        if step not in steps.weights:
            return [None] * len(providers.ids)
        return list(map(plain_number, in_full(steps.weights[step].astype(np.float64)).tolist()))

    exposure, shown = providers.totals(steps.shares("exposure")), in_full(slots.counts).tolist()
    columns: dict[str, Any] = {
        "provider": providers.ids,
        "name": [None] * len(shown) if providers.names is None else providers.names,
        **{f"group:{by}": labels for by, labels in group_labels(steps).items()},
        "items": counted("catalog"),
        "items_shown": in_full((slots.counts > 0).astype(np.float64)).astype(int).tolist(),
        "interactions": counted("interactions"),
        "candidate_slots": counted("candidates"),
        "slots": list(map(plain_number, shown)),
        "mean_position": list(map(mean_position, in_full(slots.position_sums).tolist(), shown)),
        "exposure": exposure.tolist(),
    }
    earlier = {} if baseline is None else _by_id(baseline)
    for number in np.argsort(-exposure, kind="stable").tolist():
        record = {name: column[number] for name, column in columns.items()}
        if baseline is not None:
            before = earlier.pop(record["provider"], (None, 0.0))[1]
            record |= {"baseline_exposure": before, "change": record["exposure"] - before}
        yield record
    for provider, (name, before) in earlier.items():
        gone = {"provider": provider, "name": name, "items": 0, "items_shown": 0, "slots": 0, "exposure": 0.0}
        yield dict.fromkeys(columns) | gone | {"baseline_exposure": before, "change": 0 - before}


def most_exposed(steps: Steps, funnel: Funnel | None, most: int) -> list[tuple[str, float]]:
    """The providers with most of a group's exposure, or of all exposure, each with their part of it."""
    providers, exposure = steps.run.catalog.providers, steps.shares("exposure")
    if providers is None:
        return []
    numbers: Ints = np.arange(len(providers.ids))
    totals = providers.totals(exposure)
    for groups in steps.system.context.attributes:
        if funnel is not None and groups.by == funnel.by:
            members, group = GroupProviders(steps.run.catalog, groups), groups.names.index(funnel.group)
            numbers, totals = members.numbers[group], members.totals(exposure)[group]
    top = [place for place in np.argsort(-totals, kind="stable")[:most].tolist() if totals[place]]
    return [(label_of(providers, int(numbers[place])), float(totals[place] / totals.sum())) for place in top]


def mean_position(position_sum: float, slots: float) -> float | None:
    return position_sum / slots if slots else None


def plain_number(value: float) -> float:
    """A count is whole unless lists have fractional weights."""
    return int(value) if float(value).is_integer() else value


def _by_id(steps: Steps) -> dict[str, tuple[str | None, float]]:
    """Each provider's name and exposure."""
    providers = providers_of(steps)
    names = [None] * len(providers.ids) if providers.names is None else providers.names
    exposure = providers.totals(steps.shares("exposure")).tolist()
    return dict(zip(providers.ids, zip(names, exposure, strict=True), strict=True))
