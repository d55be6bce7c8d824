"""Runs and tables of lists, read alike: either way, the caller gets runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from provfair.api.common import Exclude, Traffic
from provfair.core.errors import InputError, OptionError
from provfair.core.options import each
from provfair.core.progress import Progress, silent
from provfair.core.spelling import option
from provfair.core.text import sample
from provfair.data.groups import Groups, no_groups
from provfair.data.ranked import Log, LogOptions
from provfair.data.run import Run, Stage
from provfair.data.run_file import load
from provfair.data.slices import columns_of
from provfair.files.source import STANDARD_INPUT, Input, Source, as_input
from provfair.io.tables.options import TableOptions
from provfair.runtime.storage import Storage

if TYPE_CHECKING:
    from provfair.io.providers.table import ProviderTable
    from provfair.io.runs.from_lists import ListReader

_RUN_NAME = "run"


@dataclass(frozen=True)
class InputReader:
    """Opens a function's inputs. The options say how to read tables, and which tables go with the lists.

    `labels` stand in for provider tables, and a `list_reader` for the one that reads lists on this machine.
    """

    options: TableOptions
    train: Source | None = None
    test: Source | None = None
    min_rating: float | None = None
    storage: Storage = field(default_factory=Storage)
    progress: Progress = silent
    traffic: Traffic = None
    exclude: Exclude = None
    log: LogOptions | None = None
    clicks: Source | None = None
    labels: "ProviderTable | None" = None
    list_reader: "Callable[..., ListReader] | None" = None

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
            options.targets,
            options.eligible,
        ]

    @property
    def n_stages(self) -> int:
        """How many stages reading adds to a run that it is given."""
        options = self.options
        added = options.given("providers"), options.slice, options.given("targets", "eligible")
        return sum(map(bool, added)) + sum(table is not None for table in (self.traffic, self.exclude))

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
        from_lists = replace(
            self, options=self.options.apart_from("traffic", "exclude", "targets", "eligible")
        )
        opened = from_lists._open(sources, compare, reference)
        if self.traffic is not None:
            from provfair.io.runs.side_tables import traffic_of

            opened = _changed(opened, traffic_of(self.traffic, self.options))
        if self.exclude is not None:
            from provfair.io.runs.side_tables import exclusions_of

            opened = _changed(opened, exclusions_of(self.exclude, self.options))
        return self._with_slice_tables(opened) if self.options.given("targets", "eligible") else opened

    def _with_slice_tables(self, opened: list[dict[str, Run]]) -> list[dict[str, Run]]:
        from provfair.io.runs.slice_tables import SliceTables

        runs = [run for runs in opened for run in runs.values()]
        tables = SliceTables.read(self.options, columns_of(names for run in runs for names in run.slices))
        opened = _changed(opened, lambda run: tables.added_to(run, self.attributes_of(run)))
        if unknown := tables.targets and tables.targets.unknown_slices(
            [run for runs in opened for run in runs.values()]
        ):
            raise InputError(unknown)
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
        opened, reader = {}, self
        if self.options.slice:
            # A baseline may lack the columns, whether it is a table or a run.
            runs = {
                place: _sliced(run, _name(inputs[place]), self.options.slice, 0 < reference == place)
                for place, run in runs.items()
            }
        elif cuts := next((run.slices for run in runs.values() if run.slices), None):
            reader = replace(self, options=replace(self.options, slice=list(map("+".join, cuts))))
        if tables or self.labels or self.options.providers is not None:
            opened = reader._read_tables(tables, compare, reference, runs)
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
        reader = (self.list_reader or ListReader)(
            self.options,
            providers,
            train,
            test,
            self.min_rating,
            self.storage,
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


def _sliced(run: Run, name: str, cuts: Sequence[str], may_lack: bool) -> Run:
    """A run that is sliced in these ways. It has only the columns that it was made with."""
    log = run.log or Log()
    slices = [
        [log.column(part) or "" for part in ([text] if log.column(text) else text.split("+"))]
        for text in cuts
    ]
    if all(map(all, slices)):
        return run.after(Stage("slices", {"slice": list(cuts)}), log=replace(log, slices=slices))
    if may_lack:
        return run
    kept = f"only {sample(log.labels)}" if log.labels else "no such columns"
    raise OptionError(
        f"{option('slice')} names {sample(cuts)}, and {name} is a run, which has {kept}. Give the table of "
        "lists itself."
    )


def _changed(opened: list[dict[str, Run]], change: Callable[[Run], Run]) -> list[dict[str, Run]]:
    return [{name: change(run) for name, run in runs.items()} for runs in opened]


def _name(source: Run | Input) -> str:
    return _RUN_NAME if isinstance(source, Run) or source.name == STANDARD_INPUT else source.name
