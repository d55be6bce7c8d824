"""Bring a policy of format 1 up to date. It keeps its cost, its prices and all that it has counted."""

from typing import Any

import numpy as np

from provfair.core.limits import MAX_K
from provfair.data.arrays import Floats
from provfair.data.attention import Attention
from provfair.data.constraints import PROVIDER
from provfair.data.fields import DamagedError, Document, Stored, blank, dump, load, refuse
from provfair.serving.engine import Engine, PolicyRecord
from provfair.serving.gini import GiniPrice
from provfair.serving.limits import MEMBER, LimitPrices
from provfair.serving.scale import Typical
from provfair.serving.shares import BATCH, GROUP, RECENT_REQUESTS, SharePrices
from provfair.serving.steering import FIRST_PATIENCE, Traffic

_RENAMED = {
    "level": "asinh_price",
    "levels": "asinh_prices",
    "debts": "cumulative_shortfall",
    "ladder": "sorted_exposure",
    "ladder_total": "sorted_total",
}
_NEW = {
    *(
        "weight_bias",
        "streaks",
        "unsupplied",
        "paced",
        "trimmed_off",
        "staked",
        "unavailable",
        "squared_paces",
        "excess",
    ),
    *("waiting", "batch", "offered", "patience", "away", "stakes", "stakes_updated"),
}
_TRAFFIC = ("requests", "unknown_candidates", "unknown_shown", "steered", "weight", "squared_weight")
_SAMPLES_PER_BLOCK = 20


def upgraded(old: Document) -> Engine:
    try:
        engine = Engine(load(PolicyRecord, _rewritten(old)))
        pending = [load(Floats, prices["pending"], "pending") for prices in old["shares"]]
        waiting = [load(int, prices["waiting"], "waiting", Stored(high=BATCH)) for prices in old["shares"]]
    except KeyError as error:
        raise DamagedError(f"{error.args[0]} is missing") from None
    except (TypeError, AttributeError):
        raise DamagedError("a field has the wrong type") from None

    # Format 1 kept the last few lists by signature, and not yet in its totals.
    for prices, by_signature, n_waiting in zip(engine.shares, pending, waiting, strict=True):
        if len(by_signature) != len(prices.labels.links.rows):
            refuse("pending", "a list with a number for each signature")
        exposure = prices.labels.by_group(by_signature)
        prices.delivered, prices.recent = (
            prices.delivered + exposure,
            prices.recent * (1 - n_waiting / RECENT_REQUESTS) + exposure,
        )
        prices.due = prices.due + prices.shares * exposure.sum()
    # It added all of a member's drift whenever the member was a candidate.
    for limit in engine.limits:
        limit.patience[:] = limit.clock
        limit.update(limit.registry.in_order())
        limit.patience[:] = np.minimum(limit.patience, FIRST_PATIENCE)
    return engine


def _rewritten(old: Document) -> Document:
    weights = load(Floats, old["attention"], "attention", Stored(high=1))
    if len(weights) > MAX_K or abs(weights.sum() - 1) > 1e-6:
        refuse("attention", f"at most {MAX_K:,} weights that add up to 1")
    most = old["rules"]["max_per_provider"]
    sizes = {"spread": old["scale"]["spread"], "reach": old["scale"]["reach"], "lead": old["cost"]["spread"]}
    return old | {
        "k": len(weights),
        "attention": Attention.with_weights(weights).text,
        "rules": old["rules"] | {"quotas": [] if most is None else [{"by": PROVIDER, "most": most}]},
        "catalog": old["catalog"] | {"classes": [], "separator": "|"},
        "scale": {"cost": old["cost"], **{name: _typical(size) for name, size in sizes.items()}},
        "traffic": dump(Traffic()) | {key: old["traffic"][key] for key in _TRAFFIC},
        "shares": [_filled(SharePrices, GROUP, prices, "levels") for prices in old["shares"]],
        "limits": list(map(_limit, old["limits"])),
        "gini": old["gini"]
        and _filled(GiniPrice, MEMBER, old["gini"], "prior")
        | {key: old["gini"][key] for key in ("excess", "waiting")},
    }


def _typical(old: Document) -> Document:
    return dump(Typical(old["value"], old["blocks"] * _SAMPLES_PER_BLOCK))  # type: ignore[no-any-return]


def _limit(old: Document) -> Document:
    amount = {"value": old["amount"], "is_multiple": old["multiple"]}
    stakes = {"stakes": old["clock"], "stakes_updated": old["updated"]}
    return _filled(LimitPrices, MEMBER, old, "levels") | {"amount": amount, **stakes}


def _filled(cls: Any, per: str, old: Document, sized_like: str) -> Document:
    """The old fields under their new names, and the new fields as they start."""
    given = {_RENAMED.get(key, key): value for key, value in old.items()}
    if "guard" in given:
        given["guard"] = {_RENAMED.get(key, key): value for key, value in old["guard"].items()}
    known = {key: given[key] for key in cls.__dataclass_fields__ if key not in _NEW}
    return dump(blank(cls, per, len(old[sized_like]), **known))  # type: ignore[no-any-return]
