"""Runs and tables of lists, opened alike: either way, a verb gets runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from provfair.core.errors import OptionError
from provfair.core.progress import Progress, silent
from provfair.core.spelling import option
from provfair.data.groups import Groups, by_for_run, no_groups
from provfair.data.run import Run
from provfair.data.run_file import load
from provfair.files.source import STANDARD_INPUT, Input, Source, as_input
from provfair.io.tables.options import TableOptions
from provfair.runtime.storage import Storage

_RUN_NAME = "run"


@dataclass(frozen=True)
class Opener:
    """Opens a verb's inputs, with the options that say how to read tables and what stands beside them."""

    options: TableOptions
    train: Source | None = None
    test: Source | None = None
    min_rating: float | None = None
    storage: Storage = field(default_factory=Storage)
    cluster: str | None = None
    progress: Progress = silent

    def groups_of(self, run: Run, required: bool = True) -> Groups:
        if not (required or run.has_groups or self.options.by):
            return no_groups(len(run.catalog.items))
        by = self.options.by if self.options.providers is None else by_for_run(self.options.by)
        return run.groups(by, self.options.credit)

    def open(
        self, sources: Sequence[Run | Source], compare: Sequence[str | None], reference: int = 0
    ) -> list[dict[str, Run]]:
        """Each source's runs by name: one, or one for each value of its `compare` column.

        Tables that stand beside a run take its splits and, without a provider table, its groups.
        """
        inputs = [source if isinstance(source, Run) else as_input(source) for source in sources]
        opener = self._read_once()
        n_tables = sum(not _is_run(given) for given in inputs)
        runs = {place: opener._run(given, n_tables) for place, given in enumerate(inputs) if _is_run(given)}
        if runs:
            self._refuse_table_options(compare, has_table=len(runs) < len(inputs))
        like = next(iter(runs.values()), None)
        return [
            {_name(given): runs[place]} if place in runs else opener._tables(given, column, like, n_tables)
            for place, (given, column) in enumerate(zip(inputs, compare, strict=True))
        ]

    def _read_once(self) -> "Opener":
        """A pipe can be read only once, and several inputs may need the same side table."""

        providers, attributes = _opened(self.options.providers), _opened(self.options.attributes)
        options = replace(self.options, providers=providers, attributes=attributes)
        return replace(self, options=options, train=_opened(self.train), test=_opened(self.test))

    def _run(self, source: Run | Input, n_tables: int) -> Run:
        if self.options.providers is None:
            return load(source)
        from provfair.io.runs.regroup import regroup

        return regroup(load(source), self.options, beside_tables=n_tables > 0)

    def _tables(
        self, source: Run | Input, compare: str | None, like: Run | None, n_tables: int
    ) -> dict[str, Run]:
        from provfair.io.runs.from_lists import read_lists

        assert isinstance(source, Input)
        return read_lists(
            source,
            self.options,
            train=self.train,
            test=self.test,
            min_rating=self.min_rating,
            compare=compare,
            like=like,
            other_lists=n_tables > 1,
        )

    def _refuse_table_options(self, compare: Sequence[str | None], has_table: bool) -> None:
        """An option that would change a table's numbers must not be ignored on a run."""
        unused = {"train": self.train, "test": self.test, "min_rating": self.min_rating}
        given = [name for name, value in unused.items() if value is not None]
        if any(compare) and not has_table:
            given.append("compare")
        if self.options.providers is None:
            given += self.options.given("attributes", "unknown", "merge")
        if given:
            raise OptionError(
                f"{option(given[0])} applies to tables, and a run holds its own splits and groups. "
                "Leave it out, or give it to `provfair prepare`."
            )


def _opened(source: Source | None) -> Input | None:
    return None if source is None else as_input(source)


def _is_run(source: Run | Input) -> bool:
    return isinstance(source, Run) or source.is_run


def _name(source: Run | Input) -> str:
    return _RUN_NAME if isinstance(source, Run) or source.name == STANDARD_INPUT else source.name
