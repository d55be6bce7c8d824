"""The real data sets, from the folder that PROVFAIR_DATA names (see docs/contributing.md)."""

import os
import sys
from pathlib import Path

import provfair

LONG_TAIL = {
    "epinions": "Epinions",
    "bookcrossing": "BookCrossing",
    "gowalla": "Gowalla",
    "lastfm": "Last.fm",
}


def folder(name: str) -> Path:
    path = Path(os.environ.get("PROVFAIR_DATA", "../shared/data")) / name
    if not path.is_dir():
        sys.exit(f"{path} is missing. Set PROVFAIR_DATA to the folder of real data sets.")
    return path.resolve()


def movielens() -> provfair.Run:
    """MovieLens-1M's ratings of 3 and more, with director gender."""
    files = folder("ml-1m")
    return provfair.prepare(
        files / "ratings.dat",
        providers=files / "movie_directors.csv",
        attributes=files / "directors.csv",
        by="gender",
        min_rating=3,
    )


def movielens_by(*attributes: str) -> provfair.Run:
    """The same with the films' countries too, by any of gender, country and continent."""
    files = folder("ml-1m")
    return provfair.prepare(
        files / "ratings.dat",
        providers=[files / "movie_directors.csv", files / "movie_country_continent.csv"],
        attributes=files / "directors.csv",
        column="item=movie_id",
        by=attributes,
        min_rating=3,
    )


def long_tail(name: str) -> provfair.Run:
    """One of the Karimi paper's four data sets, as it split them."""
    files = folder("long-tail") / name
    return provfair.prepare(
        files / "train.txt", validation=files / "tune.txt", test=files / "test.txt", by="popularity"
    )
