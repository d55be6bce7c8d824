"""Why a request was not met, and what would help."""

import numpy as np

from provfair.core.spelling import option
from provfair.core.text import count, first_few, quoted
from provfair.core.units import share
from provfair.data.arrays import Bools, Floats
from provfair.data.catalog import Catalog
from provfair.data.constraints import Limit, ShareBounds
from provfair.rerankers.balance.list_rules import rule_options
from provfair.rerankers.balance.ranges import allowed_miss
from provfair.rerankers.balance.report import Report, noun
from provfair.rerankers.balance.rows import MAX_MISS

EXEMPT_PROVIDERS = f"Use {option('exclude')} to exempt providers whose items cannot be shown."

_NAMED = 8
_IN_CONFLICT = 0.01  # the pressure of a row whose price is ten times the range of any user's scores
_TINY_GROUP = 0.005


def refusal(report: Report, is_proved: bool) -> str:
    """Whether the request is impossible, what the nearest lists miss, and which constraints conflict.

    A proof is about all the constraints together, so none of them is said to be impossible by itself.
    """
    if not is_proved:
        lines = ["No solution was found, although one may exist."]
    elif report.solved.rows.has_only_shares:
        lines = ["The candidates cannot reach the target."]
    else:
        lines = ["The request cannot hold with these candidates."]
    lines += [_nearest_shares(report, *missed) for missed in _missed_shares(report)]
    for limit in report.constraints.limits:
        if (outside := report.outside(limit, report.items)).any():
            names = named(report.constraints.catalog, limit, outside, report.exposure(limit, report.items))
            lines.append(
                f"{option(limit.kind, limit.text)} is missed for {count(int(outside.sum()), noun(limit))}: "
                f"{names}. The nearest found is {report.nearest(limit)}."
            )
    if (gini := report.constraints.gini) and not report.holds_gini:
        lines.append(
            f"{option('max_gini', f'{gini.high:g}')} is missed. The nearest found is "
            f"{report.gini(report.items):.4f}."
        )
    if not report.solved.holds_guards:
        lines.append("The nearest lists move too much exposure to items without a label or a provider.")
    if len(conflicting := _conflicting(report)) > 1:
        lines.append(f"{'In conflict' if is_proved else 'These may conflict'}: {', '.join(conflicting)}.")
    return " ".join(lines)


def remedies(report: Report) -> list[str]:
    """The options that would help, for the constraints that are not met."""
    remedies = []
    for bounds, shares in report.unmet_shares:
        short = bounds.misses(shares) < -allowed_miss(bounds)
        if short.any() and (bounds.groups.catalog_shares[short] < _TINY_GROUP).all():
            remedies.append(
                f"Join tiny groups to others with {option('merge', 'OLD=NEW')}, or set them aside with "
                f"{option('unknown', 'LABEL')}."
            )
    if missed := _missed_shares(report):
        gaps = [
            np.abs(shares - bounds.target.shares)[bounds.misses(shares) != 0] for bounds, shares in missed
        ]
        tolerance = f"{np.ceil(np.concatenate(gaps).max() / MAX_MISS + 1) * MAX_MISS:g}"
        remedies.append(f"Ask for less with {option('target')} or {option('tolerance', tolerance)}.")
    if any(
        limit.is_floor and report.extreme(limit, report.items) == 0 for limit in report.constraints.limits
    ):
        remedies.append(EXEMPT_PROVIDERS)
    return list(dict.fromkeys(remedies))


def _missed_shares(report: Report) -> list[tuple[ShareBounds, Floats]]:
    """Where a limit fails, a share that is off by less than a list is not the cause."""
    excused = 0 if report.holds_limits else report.one_list
    return [pair for pair in report.unmet_shares if np.abs(pair[0].misses(pair[1])).max() > excused]


def named(catalog: Catalog, limit: Limit, outside: Bools, exposure: Floats) -> str:
    """The providers or items that are furthest outside the limit."""
    providers = None if limit.kind == "item_cap" else catalog.providers
    numbers = np.flatnonzero(outside)
    worst = numbers[np.argsort(exposure[numbers] * (1 if limit.is_floor else -1), kind="stable")]

    def name(number: int) -> str:
        known_as = providers.names[number] if providers and providers.names else ""
        quoted_id = quoted((providers.ids if providers else catalog.items)[number])
        return f"{quoted(known_as)} ({quoted_id})" if known_as else quoted_id

    return first_few(map(name, worst), _NAMED)


def _nearest_shares(report: Report, bounds: ShareBounds, shares: Floats) -> str:
    misses, groups = bounds.misses(shares), bounds.groups
    short = [group for group in np.argsort(misses).tolist() if misses[group] < -allowed_miss(bounds)]
    sizes = groups.count_items()
    nearest = "; ".join(
        f"{quoted(groups.names[group])} {share(shares[group])} against "
        f"{share(bounds.target.shares[group])}"
        + (f" ({count(int(sizes[group]), 'item')})" if groups.catalog_shares[group] < _TINY_GROUP else "")
        for group in short[:_NAMED] or [int(np.abs(misses).argmax())]
    )
    more = f"; and {len(short) - _NAMED} more" if len(short) > _NAMED else ""
    of = f" by {groups.by}" if len(report.shares) > 1 else ""
    return f"The nearest lists found miss the target{of}: {nearest}{more}."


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
