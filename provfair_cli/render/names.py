"""Short names for results, whose own are often long paths."""

from collections.abc import Sequence
from pathlib import PurePath

from provfair.evaluation.result import Result
from provfair.evaluation.systems import System

_SHORT = 16


def short_names(results: Sequence[Result | System]) -> dict[str, str]:
    """By each result's name, as few of the last parts of its path as tell it from the others."""
    parts = {result.name: PurePath(result.name).parts for result in results}
    for kept in range(1, max(map(len, parts.values()))):
        short = {name: name if len(name) <= _SHORT else "/".join(own[-kept:]) for name, own in parts.items()}
        if len(set(short.values())) == len(short):
            return short
    return {name: name for name in parts}
