"""What each group received, as the columns of a table. A slice has these alone."""

from collections.abc import Sequence

from provfair.data.arrays import Floats
from provfair.data.groups import Groups
from provfair.metrics.totals import Totals

GroupColumns = dict[str, Sequence[float | None] | Floats | None]


def received_columns(totals: Totals) -> GroupColumns:
    """`clicks` is a share of all the labelled clicks, and `ctr` is clicks for each impression."""
    target, received = totals.inputs.target, totals.received
    shares = {kind: [share.value for share in group_shares] for kind, group_shares in totals.shares.items()}
    columns: GroupColumns = {"target": target.shares if target else None}
    columns |= {kind: shares.get(kind) for kind in ("relevance", "visibility", "exposure")}
    if "clicks" in received:
        clicks = received["clicks"][:-1].sum(axis=1)
        shown = received.get("impressions", received["visibility"])[:-1].sum(axis=1)
        columns["clicks"] = clicks / clicks.sum() if clicks.any() else None
        columns["ctr"] = [
            clicked / times if times else None for clicked, times in zip(clicks, shown, strict=True)
        ]
    return columns


def by_group(columns: GroupColumns, groups: Groups) -> dict[str, dict[str, float | None]]:
    return {
        name: {key: None if column is None else _plain(column[group]) for key, column in columns.items()}
        for group, name in enumerate(groups.names)
    }


def _plain(value: float | None) -> float | None:
    return None if value is None else float(value)
