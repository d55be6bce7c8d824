"""Why a request was not met, and what would help."""

import numpy as np

from provfair.core.spelling import option
from provfair.core.text import count, quoted
from provfair.core.units import share
from provfair.data.arrays import Floats
from provfair.data.constraints import MAX_MISS, NAMED, ShareBounds, Status
from provfair.rerankers.balance.report import Report

EXEMPT_PROVIDERS = f"Use {option('exclude')} to exempt providers whose items cannot be shown."

_IN_CONFLICT = 0.01  # the pressure of a row whose price is ten times the range of any user's scores
_TINY_GROUP = 0.005  # of the catalog: so few items can seldom fill a share
_NEAR_LIMIT = 0.5  # a member within half of its limit may be held there by it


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
    lines += [
        _nearest_shares(report, bounds, status.exposure) for bounds, status in _missed_shares(report).items()
    ]
    lines += [
        limit.miss(report.constraints.catalog, status)
        for limit, status in report.of_items.items()
        if not status.is_met
    ]
    if not report.solved.holds_guards:
        lines.append("The nearest lists move too much exposure to items without a label or a provider.")
    if len(conflicting := _conflicting(report)) > 1:
        lines.append(f"{'In conflict' if is_proved else 'These may conflict'}: {', '.join(conflicting)}.")
    return " ".join(lines)


def remedies(report: Report) -> list[str]:
    """The options that would help, for the constraints that are not met."""
    remedies = []
    for bounds, status in report.unmet_shares.items():
        short = bounds.misses(status.exposure) < -bounds.allowed_miss
        if short.any() and (bounds.groups.catalog_shares[short] < _TINY_GROUP).all():
            remedies.append(
                f"Join tiny groups to others with {option('merge', 'OLD=NEW')}, or set them aside with "
                f"{option('unknown', 'LABEL')}."
            )
    if missed := _missed_shares(report):
        gaps = [
            np.abs(status.exposure - bounds.target.shares)[bounds.misses(status.exposure) != 0]
            for bounds, status in missed.items()
        ]
        tolerance = f"{np.ceil(np.concatenate(gaps).max() / MAX_MISS + 1) * MAX_MISS:g}"
        remedies.append(f"Ask for less with {option('target')} or {option('tolerance', tolerance)}.")
    if any(limit.is_floor and report.of_items[limit].achieved == 0 for limit in report.constraints.limits):
        remedies.append(EXEMPT_PROVIDERS)
    return list(dict.fromkeys(remedies))


def _missed_shares(report: Report) -> dict[ShareBounds, Status]:
    """Where a limit fails, a share that is off by less than a list is not the cause."""
    excused = 0 if report.holds_limits else report.one_list
    return {bounds: status for bounds, status in report.unmet_shares.items() if status.achieved > excused}


def _nearest_shares(report: Report, bounds: ShareBounds, shares: Floats) -> str:
    misses, groups = bounds.misses(shares), bounds.groups
    short = [group for group in np.argsort(misses).tolist() if misses[group] < -bounds.allowed_miss]
    sizes = groups.count_items()
    nearest = "; ".join(
        f"{quoted(groups.names[group])} {share(shares[group])} against "
        f"{share(bounds.target.shares[group])}"
        + (f" ({count(int(sizes[group]), 'item')})" if groups.catalog_shares[group] < _TINY_GROUP else "")
        for group in short[:NAMED] or [int(np.abs(misses).argmax())]
    )
    more = f"; and {len(short) - NAMED} more" if len(short) > NAMED else ""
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
        f"the target by {bounds.groups.by}"
        for bounds, at in zip(constraints.shares, rows.shares, strict=True)
        if pressed[at].any()
    ]
    for limit in constraints.limits:
        span, status = rows.items if limit.on_items else rows.providers, report.of_items[limit]
        is_tightest = (rows.low if limit.is_floor else rows.high)[span.rows] == limit.share
        is_binding = pressed[span.rows] & limit.members[span.owners]
        is_near = (np.abs(status.exposure / (limit.share or 1) - 1) < _NEAR_LIMIT) | status.outside
        if (is_binding & is_tightest).any() and (is_binding & is_near[span.owners]).any():
            names.append(limit.option)
    if constraints.gini and pressed[rows.gini.rows].any():
        names.append(constraints.gini.option)
    return names + constraints.rules.options
