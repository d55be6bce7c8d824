"""A small marketplace, and its shares worked out with Polars alone."""

import numpy as np
import polars as pl

MARKETS = ["de", "fr", "uk"]
_NUMBERS = np.arange(120)
PROVIDERS = pl.DataFrame(
    {
        "item": [f"i{n}" for n in _NUMBERS],
        "seller": [f"s{n}" for n in _NUMBERS // 2],
        "gender": np.where(_NUMBERS // 2 % 4 == 0, "female", "male"),
        "size": np.array(["small", "medium", "large"])[_NUMBERS // 40],
    }
)
ORIGINS = pl.DataFrame(
    [
        (f"s{n}", market, "local" if n % 3 == place else "foreign")
        for n in range(60)
        for place, market in enumerate(MARKETS)
    ],
    ["seller", "market", "origin"],
    orient="row",
)


def requests(n, candidates=25, seed=0):
    """Women score lowest in de, and highest in fr."""
    random = np.random.default_rng(seed)
    items = np.argsort(random.random((n, len(PROVIDERS))), axis=1)[:, :candidates]
    markets, is_female = np.arange(n) % 3, (PROVIDERS["gender"] == "female").to_numpy()
    scores = random.normal(size=items.shape) + np.array([-0.8, 0.3, -0.3])[markets, None] * is_female[items]
    columns = {
        "request": np.arange(n).repeat(candidates),
        "market": np.array(MARKETS)[markets].repeat(candidates),
        "surface": random.choice(["app", "web"], n).repeat(candidates),
        "item": PROVIDERS["item"].gather(items.ravel()),
        "score": scores.ravel(),
    }
    return pl.DataFrame(columns)


def targets(by_market, group="female"):
    return pl.DataFrame({"market": list(by_market), "group": group, "share": list(by_market.values())})


def shares(lists, labels=PROVIDERS, **group):
    """Each market's share of the exposure that goes to a group, by default to women."""
    rows = lists.join(labels, on=["item", "market"] if "market" in labels.columns else "item")
    units = pl.col("units") if "units" in rows.columns else 1 / (pl.col("rank") + 1).log(2)
    is_member = pl.all_horizontal(
        pl.col(name) == label for name, label in (group or {"gender": "female"}).items()
    )
    return dict(rows.group_by("market").agg((units * is_member).sum() / units.sum()).rows())
