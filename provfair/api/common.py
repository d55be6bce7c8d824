"""Options that several commands share, and the decorator that records a stage's options in its run."""

import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Annotated, ParamSpec

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_K
from provfair.core.options import Option, checked, parameters
from provfair.core.spelling import option
from provfair.data.attention import Attention
from provfair.data.run import Run
from provfair.data.target import AskedTarget
from provfair.files.atomic import check_output
from provfair.files.source import Source
from provfair.io.tables.options import TABLE_ENDINGS, TableOptions, as_json

Arguments = ParamSpec("Arguments")

DEFAULT_K = 10
# A stage that reads tables records those options itself, and where the work ran changes no result.
_OF_TABLES = {p.name for p in parameters(TableOptions)} - {"by"}
_UNRECORDED = {*_OF_TABLES, "traffic", "exclude", "in_memory", "scratch"}

Seed = Annotated[int, Option("Seed of every random choice.", low=0, high=2**32 - 1)]
K = Annotated[
    int | None,
    Option(f"Length of each list. By default the run's, or {DEFAULT_K}.", low=1, high=MAX_K),
]
TargetOption = Annotated[
    AskedTarget,
    Option(
        "Each group's fair share: catalog, equal, interactions, none, or shares such as female=0.1. Start "
        "with gender: to mean one attribute. The word default means catalog, or equal for popularity. "
        "A re-ranked run is measured against its own unless you give one.",
        metavar="TARGET",
        repeats=True,
    ),
]
By = Annotated[
    str | Sequence[str] | None,
    Option(
        "One of the run's attributes, popularity, or their intersections (a+b). By default the run's own.",
        metavar="NAME",
        repeats=True,
    ),
]
AttentionOption = Annotated[
    str | Sequence[float] | None,
    Option(
        "The attention of each position: log, uniform, geometric:0.85, or weights such as 1,0.8,0.6. By "
        "default the run's, or log.",
        metavar="MODEL",
    ),
]
Traffic = Annotated[
    Source | None,
    Option(
        "Weight each user's list: by a table of user,requests, or by their training interactions. By default "
        "as in the run.",
        metavar="FILE|activity|none",
        words=("activity", "none"),
    ),
]
Exclude = Annotated[
    Source | Sequence[str | int] | None,
    Option(
        "Items that must not be listed. They leave the catalog that sets the targets. A run keeps its "
        "excluded items until it is given none.",
        metavar="FILE|none",
        words=("none",),
    ),
]
SortableScores = Annotated[
    bool, Option("Give the lists scores that fall with the rank, for a store that sorts by score.")
]
TrainTable = Annotated[
    Source | None,
    Option("The interactions that the recommender learnt from.", section="Tables"),
]
TestTable = Annotated[
    Source | None,
    Option("Held-out interactions, to measure accuracy on.", section="Tables"),
]
MinRating = Annotated[
    float | None,
    Option("The lowest rating that counts as an interaction. By default any above 0.", section="Tables"),
]
InMemory = Annotated[
    bool, Option("Hold all lists in memory, and write no temporary files.", section="Large data")
]
Scratch = Annotated[
    str | os.PathLike[str] | None,
    Option("The folder for the temporary files of large tables.", metavar="FOLDER", section="Large data"),
]


def list_length(k: int | None, run: Run, attention: str | Sequence[float] | None = None) -> int:
    """The `k` that was asked for, or else the number of `attention` weights, or else the run's."""
    return k or Attention.of(attention).default_k or run.settings.k or DEFAULT_K


def check_policy_path(path: str | os.PathLike[str], inputs: Iterable[object] = ()) -> None:
    """Refuse a bad path before the work starts."""
    if os.fspath(path) == "-" or Path(path).suffix.lower() in (".npz", *TABLE_ENDINGS):
        raise OptionError(f"{option('save_policy')} writes JSON, so name a file such as policy.json.")
    check_output(path, inputs)


def require_training(run: Run) -> None:
    if not len(run.train):
        raise InputError("The run has no training interactions. Make one that has with `provfair prepare`.")


def stage(function: Callable[Arguments, Run]) -> Callable[Arguments, Run]:
    """Check a function's options, and record them in the stage that it adds to its run.

    Options that the function recorded itself (a method's, or a default that it resolved) are kept.
    """

    @checked
    @wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Run:
        run = function(*arguments, **options)
        given = inspect.signature(function).bind(*arguments, **options).arguments
        declared = {
            p.name: given.get(p.name, p.default) for p in parameters(function) if p.name not in _UNRECORDED
        }
        *earlier, added = run.stages
        recorded = as_json(declared | dict(added.options))
        return replace(run, stages=(*earlier, replace(added, options=recorded)))

    return call
