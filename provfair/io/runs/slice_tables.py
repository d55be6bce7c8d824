"""The tables that give each slice its own target: `--targets` and `--eligible`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import count, first_few, quoted, sample, suggestion
from provfair.data.arrays import Csr, Floats, Ints, cell_rows
from provfair.data.catalog import AskedShares, Eligible
from provfair.data.groups import Groups, label_key
from provfair.data.run import Run, Stage
from provfair.data.slice_targets import refuse_too_many_cells
from provfair.data.slices import Slice, SliceIndex, SliceRows, as_keys, slice_name
from provfair.files.source import Source
from provfair.io.ids import IdMatch, Ids, ReadReport, first_rows, id_series, positions
from provfair.io.providers.labels import SlicedRows, slice_columns
from provfair.io.tables import where
from provfair.io.tables.cells import read_numbers
from provfair.io.tables.columns import Columns, refuse_unused_choices
from provfair.io.tables.names import Match, find_column, name_key, name_match
from provfair.io.tables.options import Kind, TableOptions, as_json
from provfair.io.tables.read import read_table
from provfair.io.tables.table import Table

NO_TABLE = "none"

_ROUNDING = 1e-6
_SHARE = "A share is from 0 to 1, as 0.3 or 30%."
_FEWEST_OF_ONE_SIZE = 3  # Fewer slices may have the same number of items by chance.
_LISTS_SAMPLED = 2_000
_NAMED = 3


def _sliced_table(
    source: Source, options: TableOptions, kind: Kind, cuts: Sequence[str]
) -> tuple[Columns, list[str]]:
    """A table, and those of its columns that the lists are sliced by."""
    if not cuts:
        raise OptionError(
            f"{option(kind)} is for each slice. Name the column that the lists are sliced by with "
            f"{option('slice', 'COLUMN')}."
        )
    columns = Columns(read_table(source, options, kind), kind, options)
    if not (names := slice_columns(columns.table, cuts)):
        raise InputError(
            f"{columns.table.name} needs a column that the lists are sliced by: {sample(cuts)}. "
            f"{columns.listing()}"
        )
    return columns, [columns.assign(name, "slice") for name in names]


@dataclass(frozen=True, eq=False)
class TargetsTable:
    """A row for each slice and group, with its range. `attributes` are None without that column."""

    columns: Columns
    slices: SlicedRows
    labels: pl.Series
    attributes: pl.Series | None
    low: Floats
    high: Floats

    @classmethod
    def read(cls, source: Source, options: TableOptions, cuts: Sequence[str]) -> Self:
        columns, names = _sliced_table(source, options, "targets", cuts)
        table = columns.table
        roles = ("attribute", "group", "share", "min", "max")
        found = {
            role: columns.assign(name, role) for role in roles if (name := find_column(columns.free, role))
        }
        if "group" not in found or found.keys().isdisjoint(roles[2:]):
            raise InputError(
                f"{table.name} needs the column 'group', and 'share' or else 'min' and 'max'. "
                f"{columns.listing()}"
            )
        for name in filter(None, (*names, found["group"], found.get("attribute"))):
            table.refuse(table.texts(name).is_null(), name, "Fill it in, or remove the row.")
        share, low, high = (_shares(table, found.get(role), options) for role in roles[2:])
        has_share, has_range = ~np.isnan(share), ~(np.isnan(low) & np.isnan(high))
        table.refuse(
            has_share == has_range, found["group"], "Give each row a share, or else a min, a max or both."
        )
        table.refuse(low > high, found.get("min", found["group"]), "That is above the row's max.")
        low, high = (
            np.where(has_share, share, np.nan_to_num(end, nan=open_end))
            for end, open_end in ((low, 0), (high, 1))
        )
        attributes = table.texts(found["attribute"]) if "attribute" in found else None
        return cls(columns, SlicedRows.of(table, names), table.texts(found["group"]), attributes, low, high)

    def asked(self, attributes: Sequence[Groups]) -> tuple[AskedShares, ...]:
        """The rows by attribute, with each slice's sum checked."""
        table, index = self.columns.table, self.slices.index
        alike = first_rows(self.labels if self.attributes is None else self.attributes + "\0" + self.labels)
        examples, numbers = np.unique(alike, return_inverse=True)
        places, groups = np.array([self._owner(row, attributes) for row in examples.tolist()])[numbers].T
        first = first_rows(
            pl.Series((self.slices.numbers * len(attributes) + places) * (groups.max() + 1) + groups)
        )
        for row in np.flatnonzero(first != np.arange(len(first)))[:1].tolist():
            raise InputError(
                f"{table.place(int(first[row]), row)}: {self._slice_of(row)} has two targets for "
                f"{quoted(self.labels[row])}. Keep one or, if another column tells them apart, add it to "
                f"{option('slice', 'A+B')}."
            )
        asked = []
        for place in np.unique(places).tolist():
            attribute, rows = attributes[place], np.flatnonzero(places == place)
            refuse_too_many_cells(len(index.keys), len(attribute), "groups")
            ranges = np.full((len(index.keys), len(attribute), 2), np.nan)
            ranges[self.slices.numbers[rows], groups[rows]] = np.c_[self.low[rows], self.high[rows]]
            least, most = np.nansum(ranges[..., 0], axis=1), ranges[..., 1].sum(axis=1)
            for number in np.flatnonzero((least > 1 + _ROUNDING) | (most < 1 - _ROUNDING))[:1].tolist():
                raise InputError(
                    f"{table.name}: the shares by {quoted(attribute.by)} in "
                    f"{slice_name(index.slices[number])} add up to "
                    f"{(least if least[number] > 1 else most)[number]:g}. Make them add up to 1, or to less "
                    "and leave out the groups that share the rest."
                )
            asked.append(AskedShares(attribute.by, list(attribute.names), SliceRows(index, ranges.ravel())))
        return tuple(asked)

    def _owner(self, row: int, attributes: Sequence[Groups]) -> tuple[int, int]:
        """The numbers of a row's attribute and group."""
        label, place = self.labels[row], self.columns.table.place(row)
        meant = [
            groups
            for groups in attributes
            if self.attributes is None or label_key(groups.by) == label_key(self.attributes[row])
        ]
        if self.attributes is not None and not meant:
            others = where.hint(self.columns.options.named("targets"), "attribute", where.ONE_VALUE)
            raise InputError(
                f"{place} is for the attribute {quoted(self.attributes[row])}, and the groups here are by "
                f"{sample(groups.by for groups in attributes)}. Add it to {option('by')}, or give {others}."
            )
        having = [groups for groups in meant if groups.find(label) is not None]
        if len(having) > 1:
            raise InputError(
                f"{place} names {quoted(label)}, which is a group of "
                f"{' and of '.join(quoted(groups.by) for groups in having)}. Add the column 'attribute'."
            )
        if not having:
            known = [name for groups in meant for name in groups.names]
            raise InputError(
                f"{place} names {quoted(label)}, which is no group.{suggestion(label, known)} The groups are "
                f"{sample(known, 12)}."
            )
        return list(attributes).index(having[0]), having[0].index(label, option("targets"))

    def _slice_of(self, row: int) -> str:
        return slice_name(self.slices.index.slices[self.slices.numbers[row]])

    def unknown_slices(self, runs: Sequence[Run]) -> str | None:
        """In words, the slices that neither the lists nor another table has. They may be mistyped."""
        index = self.slices.index
        is_known, names = np.zeros(len(index.keys) + 1, np.bool_), list[str]()
        for run in runs:
            tables = (run.catalog.eligible, *(groups.by_slice for groups in run.catalog.attributes))
            slices = [values for table in tables if table for values in table.index.slices]
            slices += _slices_in(run, index)[0]
            is_known[index.rows(as_keys(slices))] = True
            names += map(slice_name, slices)
        if len(unknown := np.flatnonzero(~is_known[self.slices.numbers])):
            name, n_others = self._slice_of(row := int(unknown[0])), int((~is_known[:-1]).sum()) - 1
            without = where.hint(self.columns.options.named("targets"), index.columns[0], "<> 'VALUE'")
            others = f", and so for {count(n_others, 'other slice')}" if n_others else ""
            return (
                f"{self.columns.table.place(row)} has a target for {name}, which has no "
                f"list{others}.{suggestion(name, names)} Correct it, or leave it out with "
                f"{without}."
            )
        return None


def _shares(table: Table, column: str | None, options: TableOptions) -> Floats:
    """A column's shares, with NaN for an empty cell."""
    if column is None:
        return np.full(len(table), np.nan)
    cells, divisors = table.cells[column], np.ones(len(table))
    if cells.dtype == pl.String:
        divisors[table.texts(column).str.ends_with("%").fill_null(False).to_numpy()] = 100
        cells = cells.str.strip_chars().str.strip_suffix("%")
    numbers = read_numbers(replace(table, cells=cells.to_frame()), column, options.decimal, _SHARE)
    shares: Floats = numbers.fill_null(np.nan).to_numpy() / divisors
    table.refuse((shares < 0) | (shares > 1), column, _SHARE)
    return shares


def _slices_in(run: Run, index: SliceIndex) -> tuple[list[Slice], Ints]:
    """The slices of a run's lists by the columns of a table, and each list's. None if it lacks a column."""
    columns = [column for name in index.columns if run.log and (column := run.log.column(name))]
    if run.log is None or run.candidates is None or len(columns) < len(index.columns):
        return [], np.empty(0, np.intp)
    return run.log.sliced_by(columns, run.candidates.lengths > 0)


@dataclass(frozen=True, eq=False)
class EligibleTable:
    """The slices of each row, and each row's item."""

    columns: Columns
    slices: SlicedRows
    items: Ids

    @classmethod
    def read(cls, source: Source, options: TableOptions, cuts: Sequence[str]) -> Self:
        columns, names = _sliced_table(source, options, "eligible", cuts)
        table, item = columns.table, columns.required("item")
        table.refuse(
            table.texts(item).is_null(), item, "Every row needs its item: fill it in, or remove the row."
        )
        slices = SlicedRows.of(table, names, options)
        if not slices.index.keys:
            raise InputError(f"{table.name} puts no item in a slice: {sample(names)} is empty.")
        read = cls(columns, slices, Ids.of(table.texts(item)))
        for name in columns.free:
            # A catalog may have a column such as `review_score`, but then with one value for each item.
            match = max(name_match(name, role) for role in ("rank", "score", "user", "request"))
            varies = match >= Match.PARTIAL and table.cells.n_unique([item, name]) > len(read.items.distinct)
            if varies or name_key(name) in ("rank", "score"):
                read._refuse_top_n(f"has the column {quoted(name)}")
        return read

    def _refuse_top_n(self, sign: str) -> None:
        if self.columns.chosen("item") is None:
            raise InputError(
                f"{self.columns.table.name} {sign}, so it seems to hold a model's best items. A target taken "
                f"from those would repeat the model's bias. Give {option('eligible')} every item that each "
                f"slice could show. If these are all of them, give {option('column', 'eligible.item=NAME')}."
            )

    def eligible(self, run: Run, report: ReadReport) -> Eligible:
        """In the numbers of the run's items. Those that its catalog lacks have no label, and are left out."""
        name, index, catalog = self.columns.table.name, self.slices.index, run.catalog
        match = IdMatch("item", name, self.items, "the catalog", known := id_series(catalog.items))
        report.check(match, match.misses_most_of_both)
        items = positions(self.items.distinct, known)[self.items.codes[self.slices.rows]]
        kept = (items >= 0) & (self.slices.numbers >= 0)
        links = Csr.of(self.slices.numbers[kept], items[kept], (len(index.keys), len(known)))
        sizes, is_used = np.diff(links.indptr), np.bincount(links.indices, minlength=len(known)) > 0
        if (
            len(sizes) >= _FEWEST_OF_ONE_SIZE
            and np.ptp(sizes) == 0
            and sizes[0] < is_used.sum() < catalog.size
        ):
            self._refuse_top_n(f"has exactly {count(int(sizes[0]), 'item')} in each slice")
        eligible = Eligible(index, links._replace(data=np.ones(len(links.data))))
        report.notes += self._notes_on_lists(run, eligible)
        return eligible

    def _notes_on_lists(self, run: Run, eligible: Eligible) -> list[str]:
        """Stop if the table does not describe most of the lists."""
        name, (slices, of_list) = self.columns.table.name, _slices_in(run, eligible.index)
        if not slices or run.candidates is None:
            return []
        rows, links = eligible.index.rows(as_keys(slices)), eligible.links
        lacking = [slice_name(values) for values, row in zip(slices, rows, strict=True) if row < 0]
        has_list, weights = run.candidates.lengths > 0, run.candidates.weights
        times_shown = None if weights is None else weights[run.candidates.offsets[:-1][has_list]] + 1e-300
        if np.average(rows[of_list[has_list]] < 0, weights=times_shown) > 0.5:
            raise InputError(
                f"{name} has no items for most of the lists, such as those of {first_few(lacking, _NAMED)}. "
                f"It has {first_few(map(slice_name, eligible.index.slices), _NAMED)}. Write the slices alike "
                f"in both, or say what separates several in a cell with {option('list_separator')}."
            )
        notes = []
        if lacking:
            notes.append(
                f"{name} has no items for {count(len(lacking), 'slice')}, such as "
                f"{first_few(lacking, _NAMED)}. The whole catalog sets the target there."
            )
        first = run.candidates.block(0, _LISTS_SAMPLED)
        of_slots = rows[of_list[first.slot_users()]]
        pairs = (of_slots * links.shape[1] + first.items)[of_slots >= 0]
        outside = ~np.isin(pairs, cell_rows(links) * np.int64(links.shape[1]) + links.indices)
        if outside.any():
            notes.append(
                f"In the first lists, {outside.mean():.1%} of the rows have an item that {name} does not "
                "give that slice. Such items can be listed, and count towards no target."
            )
        return notes


@dataclass(frozen=True, eq=False)
class SliceTables:
    """The two tables, each read once for all runs. A run keeps its own unless it is given one, or `none`."""

    options: TableOptions
    targets: TargetsTable | None
    eligible: EligibleTable | None

    @classmethod
    def read(cls, options: TableOptions, cuts: Sequence[str]) -> Self:
        """`cuts` are the values of `--slice`."""
        targets, eligible = (
            None if source is None or _is_none(source) else source
            for source in (options.targets, options.eligible)
        )
        return cls(
            options,
            None if targets is None else TargetsTable.read(targets, options, cuts),
            None if eligible is None else EligibleTable.read(eligible, options, cuts),
        )

    def added_to(self, run: Run, attributes: Sequence[Groups]) -> Run:
        catalog, report, options = run.catalog, ReadReport(), self.options
        for columns in (table.columns for table in (self.targets, self.eligible) if table):
            report.add(columns.report())
            refuse_unused_choices(options.only_for(columns.kind), report.reports)
        if options.targets is not None:
            catalog = replace(catalog, targets=self.targets.asked(attributes) if self.targets else ())
        if options.eligible is not None:
            catalog = replace(
                catalog, eligible=self.eligible.eligible(run, report) if self.eligible else None
            )
        names = as_json(
            {name: getattr(options, name) for name in options.given("slice", "targets", "eligible")}
        )
        stage = Stage("slices", names, {}, report.summary, report.notes, report.brief)
        return replace(run.after(stage), catalog=catalog)


def _is_none(source: Source) -> bool:
    return isinstance(source, str) and source == NO_TABLE
