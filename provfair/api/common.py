"""What the public functions share: their options, the record of a stage, and the reading of their inputs."""

import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ParamSpec

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_K
from provfair.core.options import Option, checked, each, parameters
from provfair.core.progress import Progress, silent
from provfair.core.spelling import option
from provfair.data.attention import Attention
from provfair.data.groups import Groups, no_groups
from provfair.data.ranked import LogOptions
from provfair.data.run import Run
from provfair.data.run_file import load
from provfair.data.target import AskedTarget
from provfair.files.atomic import check_output
from provfair.files.source import STANDARD_INPUT, Input, Source, as_input
from provfair.io.tables.options import TABLE_ENDINGS, TableOptions, as_json
from provfair.runtime.executors import executor_for
from provfair.runtime.storage import Storage
from provfair.runtime.threads import table_threads

if TYPE_CHECKING:
    from provfair.io.providers.table import ProviderTable

Arguments = ParamSpec("Arguments")

DEFAULT_K = 10
# A stage that reads tables records those options itself, and where the work ran changes no result.
_OF_TABLES = {p.name for p in parameters(TableOptions)} - {"by"}
_UNRECORDED = {*_OF_TABLES, "traffic", "exclude", "in_memory", "scratch", "cluster"}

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

_RUN_NAME = "run"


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


@dataclass(frozen=True)
class InputReader:
    """Opens a function's inputs. The options say how to read tables, and which tables go with the lists.

    `labels` stand in for provider tables.
    """

    options: TableOptions
    train: Source | None = None
    test: Source | None = None
    min_rating: float | None = None
    storage: Storage = field(default_factory=Storage)
    cluster: str | None = None
    progress: Progress = silent
    traffic: Traffic = None
    exclude: Exclude = None
    log: LogOptions | None = None
    clicks: Source | None = None
    labels: "ProviderTable | None" = None

    @property
    def sources(self) -> list[object]:
        """The tables beside the inputs, which no output may overwrite."""
        options = self.options
        return [
            self.train,
            self.test,
            *each(options.providers),
            options.attributes,
            self.traffic,
            self.exclude,
            self.clicks,
        ]

    def attributes_of(self, run: Run, required: bool = True) -> list[Groups]:
        """The attributes that `by` asks for, or else the run's own."""
        if not (required or run.has_groups or self.options.by):
            return [replace(no_groups(len(run.catalog.items)), excluded=run.catalog.excluded)]
        # Provider tables have made what `by` names in them the run's own.
        return run.attributes(
            self.options.by if self.options.providers is None else None, self.options.credit
        )

    def open(
        self, sources: Sequence[Run | Source], compare: Sequence[str | None], reference: int = 0
    ) -> list[dict[str, Run]]:
        """Each source's runs by name: one, or one for each value of its `compare` column.

        Tables that stand beside a run take its splits, its traffic and, without a provider table, its
        groups. The users are numbered as in the source at the place `reference`, which the others are
        compared with.
        """
        from_lists = replace(self, options=self.options.apart_from("traffic", "exclude"))
        opened = from_lists._open(sources, compare, reference)
        if self.traffic is not None:
            from provfair.io.runs.side_tables import traffic_of

            opened = _changed(opened, traffic_of(self.traffic, self.options))
        if self.exclude is not None:
            from provfair.io.runs.side_tables import exclusions_of

            opened = _changed(opened, exclusions_of(self.exclude, self.options))
        return opened

    def _open(
        self, sources: Sequence[Run | Source], compare: Sequence[str | None], reference: int
    ) -> list[dict[str, Run]]:
        inputs = [source if isinstance(source, Run) else as_input(source) for source in sources]
        tables = {
            place: given
            for place, given in enumerate(inputs)
            if isinstance(given, Input) and not given.is_run
        }
        runs = {place: load(given) for place, given in enumerate(inputs) if place not in tables}
        if runs:
            self._refuse_table_options(compare, has_table=bool(tables))
        opened = {}
        if tables or self.labels or self.options.providers is not None:
            opened = self._read_tables(tables, compare, reference, runs)
        opened |= {place: {_name(inputs[place]): run} for place, run in runs.items()}
        return [opened[place] for place in range(len(inputs))]

    def _read_tables(
        self, tables: dict[int, Input], compare: Sequence[str | None], reference: int, runs: dict[int, Run]
    ) -> dict[int, dict[str, Run]]:
        """The tables' runs by place. With a provider table, `runs` are given its groups."""
        from provfair.io.providers.read import read_providers, refuse_by_without_table
        from provfair.io.runs.catalog import regroup
        from provfair.io.runs.from_lists import ListReader
        from provfair.io.runs.side_tables import with_traffic_of

        if not (runs or self.labels):
            refuse_by_without_table(self.options)
        stored = [[groups.by for groups in run.catalog.attributes] for run in runs.values()]
        known = [name for name in next(iter(stored), ()) if all(name in names for names in stored)]
        if providers := self.labels or read_providers(self.options, known):
            runs |= {
                place: regroup(run, self.options, providers, bool(tables)) for place, run in runs.items()
            }
        if not tables:
            return {}
        beside = self.train, self.test, self.clicks
        train, test, clicks = (None if source is None else as_input(source) for source in beside)
        places = sorted(tables, key=lambda place: place != reference)
        with executor_for(self.cluster, table_threads()) if self.cluster else nullcontext() as cluster:
            reader = ListReader(
                self.options,
                providers,
                train,
                test,
                self.min_rating,
                self.storage,
                cluster,
                self.progress,
                self.log,
                has_baseline=0 < reference == places[0],
                clicks=clicks,
            )
            like = next(iter(runs.values()), None)
            read = reader.read([(tables[place], compare[place]) for place in places], like)
        if like and self.traffic is None:
            read = _changed(read, partial(with_traffic_of, like))
        return dict(zip(places, read, strict=True))

    def _refuse_table_options(self, compare: Sequence[str | None], has_table: bool) -> None:
        """An option that would change a table's numbers must not be ignored on a run."""
        unused = {"train": self.train, "test": self.test, "min_rating": self.min_rating}
        given = [name for name, value in unused.items() if value is not None]
        if any(compare) and not has_table:
            given.append("compare")
        if self.clicks is not None and not has_table:
            given.append("clicks")
        if not has_table and self.options.providers is None:
            given += self.options.given("where")
        if self.options.providers is None:
            given += self.options.given("attributes", "unknown", "merge")
        if given:
            raise OptionError(
                f"{option(given[0])} applies to tables, and a run holds its own splits and groups. "
                "Leave it out, or give it to `provfair prepare`."
            )


def _changed(opened: list[dict[str, Run]], change: Callable[[Run], Run]) -> list[dict[str, Run]]:
    return [{name: change(run) for name, run in runs.items()} for runs in opened]


def _name(source: Run | Input) -> str:
    return _RUN_NAME if isinstance(source, Run) or source.name == STANDARD_INPUT else source.name
