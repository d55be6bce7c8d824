"""Checking floors and caps, and the room for sampling noise that a policy's rules have."""

from dataclasses import replace
from math import pi, sqrt
from statistics import NormalDist
from typing import cast

import numpy as np

from provfair.core.errors import InputError
from provfair.data.constraints import Limit, LimitKind, limit_of
from provfair.evaluation.result import Result
from provfair.evaluation.rules import DIGITS, Rule
from provfair.evaluation.verdict import Check
from provfair.metrics.estimate import LEVEL, corrected_level


def limit_check(rule: Rule, result: Result) -> Check:
    """On the provider or item that is furthest past its threshold, or else nearest to it."""
    limit = _limit(rule, result)
    exposure = limit.check(result.catalog, result.item_exposure / result.item_exposure.sum()).exposure
    members, sign = np.flatnonzero(limit.members), -1 if limit.is_floor else 1
    worst_first = members[np.argsort(-sign * exposure[members], kind="stable")]
    # Simes's test: one member must be far past the limit to fail, and many need be only a little past it.
    ranks = (
        sorted({*(1 << np.arange(len(members).bit_length())).tolist(), len(members)})
        if rule.with_noise
        else [1]
    )
    thresholds = [
        _with_room(limit, rank / len(members), result.effective_slots) if rule.with_noise else limit.share
        for rank in ranks
    ]
    if limit.is_floor and limit.share and thresholds[-1] <= 0:
        raise InputError(
            f"Cannot check {rule.text} on {result.name}: it has so few lists that a provider at the floor "
            "could get nothing by chance. Measure a longer log."
        )
    values = exposure[worst_first[np.array(ranks) - 1]]
    place = int(np.argmax(excess) if (excess := sign * (values - thresholds)).max() > 0 else 0)
    threshold = max(thresholds[place], 0)
    n_past = int(np.count_nonzero(np.round(sign * (exposure[members] - threshold), DIGITS) > 0))
    return Check(
        result.name,
        rule,
        float(values[place]),
        threshold,
        None,
        limit.ids(result.catalog)[int(worst_first[ranks[place] - 1])],
        n_past,
    )


def noise_room(rule: Rule, result: Result) -> float:
    """How far above its true value chance may put a gap or a Gini index."""
    if estimate := result.estimates.get(rule.metric):
        # A policy steers over requests, whoever makes them. So a heavy account cannot widen the room past
        # that of independent lists, each of which gives a group all or nothing.
        level = corrected_level(len(result.groups))
        most = NormalDist().inv_cdf((1 + level) / 2) / (2 * sqrt(result.effective_lists))
        return min(estimate.value - interval[0], most) if (interval := estimate.interval(level)) else most
    # Among equal providers, noise alone gives an index of √(providers ÷ π slots). It adds as an error does.
    of_noise = np.count_nonzero(result.catalog.active_providers) / (pi * result.effective_slots)
    return sqrt(rule.constant**2 + of_noise) - rule.constant + 1 / sqrt(result.effective_slots)


def _limit(rule: Rule, result: Result) -> Limit:
    catalog, kind, text = result.catalog, cast(LimitKind, rule.metric), str(rule.limit)
    measured = (part.attribute for part in result.by_attribute().values())
    attributes = list({groups.by: groups for groups in (*catalog.attributes, *measured)}.values())
    if rule.members is None:
        return limit_of(kind, text, catalog, attributes)
    limit = limit_of(kind, text.rpartition("=")[2], catalog, attributes)
    ids = limit.ids(catalog)
    members = limit.members & np.fromiter(map(rule.members.__contains__, ids), np.bool_, len(ids))
    if not members.any():
        raise InputError(f"Cannot check {rule.text} on {result.name}: the catalog has none of that group.")
    return replace(limit, members=members)


def _with_room(limit: Limit, part: float, slots: float) -> float:
    """The share that chance takes no such `part` of the members past. A member's slots are a Poisson count.

    Its upper tail is long, so a cap's room is taken on the square root.
    """
    margin = NormalDist().inv_cdf(1 - (1 - LEVEL) * part) / sqrt(slots)
    return (
        limit.share - margin * sqrt(limit.share) if limit.is_floor else (sqrt(limit.share) + margin / 2) ** 2
    )
