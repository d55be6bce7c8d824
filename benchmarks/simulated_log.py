"""A log whose truth is known: repeat users with lasting tastes, in markets of which one may go wrong."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl

FIRST_DAY = date(2026, 3, 1)
K = 10
_TASTE_CONCENTRATION = 10
_DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Traffic:
    """Each slot shows a woman's item with its user's own probability, whose mean is women's catalog share.

    Users' activity is log-normal. From day `since`, counted from 0, the first market's mean is `drop` lower.
    """

    days: int = 30
    requests_a_day: int = 3_000
    users: int = 10_000
    markets: tuple[str, ...] = ("de", "es", "fr", "it", "uk")
    drop: float = 0
    since: int = 0

    @property
    def first_bad_day(self) -> date:
        return FIRST_DAY + timedelta(self.since)

    def log(self, providers: pl.DataFrame, seed: int) -> pl.DataFrame:
        """`providers` has each `item` once, with its `gender`."""
        random, n = np.random.default_rng(seed), self.days * self.requests_a_day
        items = providers.sort("gender", maintain_order=True)["item"]
        n_female = (providers["gender"] == "female").sum()
        share = n_female / len(items)

        activity = random.lognormal(size=self.users)
        tastes = random.beta(share * _TASTE_CONCENTRATION, (1 - share) * _TASTE_CONCENTRATION, self.users)
        users = random.choice(self.users, n, p=activity / activity.sum())
        markets, days = users % len(self.markets), np.arange(n) // self.requests_a_day
        seconds = np.sort(days * _DAY_SECONDS + random.integers(_DAY_SECONDS, size=n))
        chances = tastes[users] * (1 - self.drop / share * ((markets == 0) & (days >= self.since)))

        is_female = random.random((n, K)) < chances[:, None]
        places = random.integers(2**20, size=(n, 1)) + np.arange(K)  # so that no list repeats an item
        shown = np.where(is_female, places % n_female, n_female + places % (len(items) - n_female))
        requests = pl.DataFrame(
            {
                "timestamp": (np.datetime64(FIRST_DAY, "s") + seconds).astype("datetime64[ms]"),
                "request_id": np.arange(n),
                "user_id": users,
                "market": pl.Series(self.markets).gather(markets),
                "surface": pl.Series(["home", "search"]).gather(random.integers(2, size=n)),
            }
        )
        return requests[np.repeat(np.arange(n), K)].with_columns(
            position=np.tile(np.arange(1, K + 1), n),
            item=items.gather(shown.ravel()),
            click=(random.random((n, K)) < 0.1 / np.arange(1, K + 1)).ravel().astype(np.int8),
        )
