"""The items that must not be listed: from a table, or from a caller's own ids."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import count, sample
from provfair.data.arrays import Bools
from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.files.source import Source, name_of
from provfair.io.ids import Ids, id_series, positions, union
from provfair.io.match import IdMatch, ReadReport
from provfair.io.tables.columns import Columns, refuse_unused_choices
from provfair.io.tables.names import Match, name_match
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import read_table
from provfair.io.tables.table import NoRowsError, as_text

NO_EXCLUSIONS = "none"
_MOST_TITLES = 10
_GIVEN_IDS = "the excluded items"


@dataclass(frozen=True, eq=False)
class Exclusions:
    """Call it to add the items to a run's exclusions. `ids` gives them all, even those not in its catalog."""

    ids: Callable[[Run], pl.Series]
    name: str
    report: ReadReport
    lifts_earlier: bool = False

    def __call__(self, run: Run) -> Run:
        return _lifted(run) if self.lifts_earlier else _without(self.ids(run), self.name, self.report, run)


def exclusions_of(source: Source | Iterable[Any], options: TableOptions) -> Exclusions:
    """A table is read once, for all runs."""
    report = ReadReport()
    if isinstance(source, str) and source == NO_EXCLUSIONS:
        return Exclusions(lambda _: id_series(), source, report, lifts_earlier=True)
    if (
        isinstance(source, Collection)
        and not isinstance(source, str)
        and not hasattr(type(source), "columns")
    ):
        ids = as_text(pl.Series("id", list(source), strict=False))
        return Exclusions(lambda _: union(ids.drop_nulls()), _GIVEN_IDS, report)
    try:
        table = read_table(cast(Source, source), options, "exclude")
    except NoRowsError:  # Nothing is sold out today.
        return Exclusions(lambda _: id_series(), name_of(cast(Source, source)), report)
    columns = Columns(table, "exclude", options)
    # Without a header, several cells in a row may be several items.
    item = columns.required("item", columns.free[0] if len(columns.free) == 1 else None)
    if users := [name for name in columns.free if name_match(name, "user") >= Match.EXACT]:
        raise InputError(
            f"{table.name} has the column {sample(users, 1)}, and {option('exclude')} holds for every user. "
            f"Keep only the items, or give each user's own with {option('train')}."
        )
    report.add(columns.report())
    refuse_unused_choices(options.only_for("exclude"), report.reports)
    ids = union(table.texts(item).drop_nulls())
    if len(table.columns) > 1:
        return Exclusions(lambda _: ids, table.name, report)
    return Exclusions(partial(_single_column, ids, item if table.headed else None), table.name, report)


def _single_column(ids: pl.Series, header: str | None, run: Run) -> pl.Series:
    """Only the catalog can tell an id from a header or a title, or from an id with a comment after it."""
    items = id_series(run.catalog.items)
    is_known = pl.Series(positions(ids, items) >= 0)
    headers = [
        place + 1
        for place, text in enumerate(ids.head(_MOST_TITLES))
        if name_match(text, "item") >= Match.EXACT
    ]
    start = max((place for place in headers if not is_known.head(place).any()), default=0)
    ids = ids.zip_with(is_known, ids.str.replace(r"\s+#\s.*", "")).slice(start)
    return union(id_series([header] if header and header in items else []), ids)


def _lifted(run: Run) -> Run:
    """The flags stay, all false, so that a model that was trained without the items scores them again."""
    earlier = _flags_of(run)
    summary = [f"Lifted the exclusion of {count(int(earlier.sum()), 'item')}."]
    stage = Stage("exclude", {"exclude": NO_EXCLUSIONS}, {"excluded": 0}, summary)
    return replace(run.after(stage), catalog=run.catalog.excluding(np.zeros_like(earlier)))


def _flags_of(run: Run) -> Bools:
    excluded = run.catalog.excluded
    return np.zeros(len(run.catalog.items), np.bool_) if excluded is None else excluded.copy()


def _without(ids: pl.Series, name: str, read: ReadReport, run: Run) -> Run:
    items = id_series(run.catalog.items)
    places = positions(ids, items)
    match = IdMatch("item", name, Ids.of(ids), "the catalog", items)
    # A list of sold-out items may well name many that this catalog never had.
    if len(ids) and ((places < 0).all() or match.is_misspelled):
        raise match.refusal()
    notes = match.notes()
    if len(unknown := ids.filter(places < 0)):
        notes.append(
            f"The catalog lacks {count(len(unknown), 'item')} of {name}, such as {sample(unknown, 2)}."
        )
    excluded = _flags_of(run)
    if earlier := int(np.delete(excluded, places[places >= 0]).sum()):
        notes.append(
            f"The run already excluded {count(earlier, 'other item')}, and keeps its exclusions until "
            f"{option('exclude', NO_EXCLUSIONS)}."
        )
    excluded[places[places >= 0]] = True
    if excluded.all():
        raise InputError(f"{option('exclude')} names every item, so none is left to list.")
    catalog = run.catalog.excluding(excluded)
    line = f"Excluded {count(int(excluded.sum()), 'item')}"
    if idle := int(np.count_nonzero(~catalog.active_providers)):
        line += f", which leaves {count(idle, 'provider')} with none"
    stage = Stage(
        "exclude",
        {"exclude": name},
        {"excluded": int(excluded.sum())},
        [*read.summary, f"{line}."],
        notes,
        [f"{line}."],
    )
    return replace(run.after(stage), catalog=catalog)
