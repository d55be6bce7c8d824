"""Why a request cannot be met, and what would help."""

from functools import partial

import numpy as np

from provfair.core.spelling import option
from provfair.core.text import count, first_few, quoted
from provfair.core.units import share
from provfair.data.arrays import Bools, Floats
from provfair.data.constraints import Limit, ShareBounds
from provfair.rerankers.balance.list_rules import rule_options
from provfair.rerankers.balance.report import Report, noun
from provfair.rerankers.balance.rows import MAX_MISS

_NAMED = 8
_IN_CONFLICT = 0.01  # the pressure of a row whose price is ten times the range of any user's scores
_TINY_GROUP = 0.005


def refusal(report: Report) -> str:
    """What cannot be had, with the nearest that can, and what it conflicts with."""
    unmet = [*filter(None, map(partial(_unmet_shares, report), report.constraints.shares, report.shares))]
    for limit in report.constraints.limits:
        if (outside := report.outside(limit, report.items)).any():
            unmet.append(
                f"{option(limit.kind, limit.text)} cannot hold for "
                f"{count(int(outside.sum()), noun(limit))}: {_named(report, limit, outside)}. The nearest "
                f"found is {report.nearest(limit)}."
            )
    if (gini := report.constraints.gini) and not report.holds_gini:
        unmet.append(
            f"{option('max_gini', f'{gini.high:g}')} cannot hold. The nearest found is "
            f"{report.gini(report.items):.4f}."
        )
    if not report.solved.holds_guards:
        unmet.append("The constraints hold only if exposure moves to items without a label or a provider.")
    if len(conflicting := _conflicting(report)) > 1:
        unmet.append(f"In conflict: {', '.join(conflicting)}.")
    return " ".join(unmet)


def remedies(report: Report) -> list[str]:
    """The options that would help, for the constraints that are not met."""
    remedies = []
    for bounds, shares in zip(report.constraints.shares, report.shares, strict=True):
        short = bounds.misses(shares) < -MAX_MISS
        if short.any() and (bounds.groups.catalog_shares[short] < _TINY_GROUP).all():
            remedies.append(
                f"Join tiny groups to others with {option('merge', 'OLD=NEW')}, or set them aside with "
                f"{option('unknown', 'LABEL')}."
            )
    if report.share_miss > _excused(report):
        tolerance = f"{np.ceil(report.share_miss * 1e4 + 1) / 1e4:g}"
        remedies.append(f"Ask for less with {option('target')} or {option('tolerance', tolerance)}.")
    if any(
        limit.is_floor and report.extreme(limit, report.items) == 0 for limit in report.constraints.limits
    ):
        remedies.append(f"Providers whose items cannot be listed leave the floor with {option('exclude')}.")
    return list(dict.fromkeys(remedies))


def _excused(report: Report) -> float:
    """Where a limit fails, a share that is off by less than a list is not the cause."""
    return MAX_MISS if report.holds_limits else max(MAX_MISS, report.one_list)


def _named(report: Report, limit: Limit, outside: Bools) -> str:
    catalog, exposure = report.constraints.catalog, report.exposure(limit, report.items)
    providers = None if limit.kind == "item_cap" else catalog.providers
    numbers = np.flatnonzero(outside)
    worst = numbers[np.argsort(exposure[numbers] * (1 if limit.is_floor else -1), kind="stable")]

    def name(number: int) -> str:
        known_as = providers.names[number] if providers and providers.names else ""
        own_id = quoted((providers.ids if providers else catalog.items)[number])
        return f"{quoted(known_as)} ({own_id})" if known_as else own_id

    return first_few(map(name, worst), _NAMED)


def _unmet_shares(report: Report, bounds: ShareBounds, shares: Floats) -> str | None:
    misses, groups = bounds.misses(shares), bounds.groups
    if np.abs(misses).max() <= _excused(report):
        return None
    short = [group for group in np.argsort(misses).tolist() if misses[group] < -MAX_MISS]
    sizes = groups.count_items()
    nearest = "; ".join(
        f"{quoted(groups.names[group])} {share(shares[group])} against "
        f"{share(bounds.target.shares[group])}"
        + (f" ({count(int(sizes[group]), 'item')})" if groups.catalog_shares[group] < _TINY_GROUP else "")
        for group in short[:_NAMED] or [int(np.abs(misses).argmax())]
    )
    more = f"; and {len(short) - _NAMED} more" if len(short) > _NAMED else ""
    of = f" by {groups.by}" if len(report.shares) > 1 else ""
    return f"The candidates cannot reach the target{of}. The nearest share that they can: {nearest}{more}."


def _conflicting(report: Report) -> list[str]:
    """The constraints whose prices ran away, and the list rules, which have no prices to tell by."""
    rows, pressed, constraints = (
        report.solved.rows,
        report.solved.pressure >= _IN_CONFLICT,
        report.constraints,
    )
    names = [
        f"the target by {own.groups.by}"
        for own, at in zip(constraints.shares, rows.shares, strict=True)
        if pressed[at].any()
    ]
    for limit in constraints.limits:
        span = rows.items if limit.kind == "item_cap" else rows.providers
        is_binding = pressed[span.rows] & limit.members[span.owners]
        if (is_binding & ((rows.low if limit.is_floor else rows.high)[span.rows] == limit.share)).any():
            slack = np.abs(report.exposure(limit, report.items)[span.owners] / (limit.share or 1) - 1)
            if (is_binding & ((slack < 0.5) | report.outside(limit, report.items)[span.owners])).any():
                names.append(option(limit.kind, limit.text))
    if constraints.gini and pressed[rows.gini.rows].any():
        names.append(option("max_gini", f"{constraints.gini.high:g}"))
    return names + rule_options(constraints.rules)
