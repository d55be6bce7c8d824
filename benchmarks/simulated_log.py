"""A log whose truth is known: repeat users with lasting tastes, in markets of which one may go wrong."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl

FIRST_DAY = date(2026, 3, 1)
K = 10
_DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Traffic:
    """Each slot shows a woman's item with its user's own probability, whose mean is women's catalog share.

    Users' activity is log-normal, or Pareto with the shape `pareto`. A lower `concentration`
    makes their tastes stronger. From day `since`, counted from 0, the first market's mean is `drop` lower.
    Every market's mean is `weekend` lower on Saturdays and Sundays than on the other days.
    """

    days: int = 30
    requests_a_day: int = 3_000
    users: int = 10_000
    markets: tuple[str, ...] = ("de", "es", "fr", "it", "uk")
    drop: float = 0
    since: int = 0
    weekend: float = 0
    pareto: float | None = None
    concentration: float = 10
    k: int = K

    @property
    def first_bad_day(self) -> date:
        return FIRST_DAY + timedelta(self.since)

    def log(self, providers: pl.DataFrame, seed: int) -> pl.DataFrame:
        """`providers` has each `item` once, with its `gender`."""
        random, n = np.random.default_rng(seed), self.days * self.requests_a_day
        items = providers.sort("gender", maintain_order=True)["item"]
        n_female = (providers["gender"] == "female").sum()
        share = n_female / len(items)

        activity = (
            random.pareto(self.pareto, self.users) + 1 if self.pareto else random.lognormal(size=self.users)
        )
        tastes = random.beta(share * self.concentration, (1 - share) * self.concentration, self.users)
        users = random.choice(self.users, n, p=activity / activity.sum())
        markets, days = users % len(self.markets), np.arange(n) // self.requests_a_day
        seconds = np.sort(days * _DAY_SECONDS + random.integers(_DAY_SECONDS, size=n))
        chances = tastes[users] * (1 - self.drop / share * ((markets == 0) & (days >= self.since)))
        is_weekend = (days + FIRST_DAY.weekday()) % 7 >= 5
        chances *= 1 - self.weekend / share * (is_weekend - 2 / 7)

        is_female = random.random((n, self.k)) < chances[:, None]
        places = random.integers(2**20, size=(n, 1)) + np.arange(self.k)  # so that no list repeats an item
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
        return requests[np.repeat(np.arange(n), self.k)].with_columns(
            position=np.tile(np.arange(1, self.k + 1), n),
            item=items.gather(shown.ravel()),
            click=(random.random((n, self.k)) < 0.1 / np.arange(1, self.k + 1)).ravel().astype(np.int8),
        )
