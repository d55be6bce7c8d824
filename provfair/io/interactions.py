"""A table of interactions: its schema, its distinct pairs, and their splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import count, quoted
from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.interactions import Interactions, pair_keys
from provfair.data.run import Run
from provfair.data.split import TEST, TRAIN, VALIDATION, Ratios, dense_core, split_of_rows
from provfair.files.source import Source, as_input
from provfair.io.blocks import (
    Block,
    EncodedRows,
    PairSchema,
    StoredTable,
    constant_ids,
    refuse_shifted_columns,
    required_ids,
    reshaped_columns,
    rule_out_false_ids,
    time_and_clock,
)
from provfair.io.ids import IdMatch, Ids, Pairs, ReadReport, are_among, id_series, positions
from provfair.io.layout import Layout, are_qrels
from provfair.io.tables.cells import are_numbers, are_times, read_numbers, read_times, with_clock
from provfair.io.tables.columns import Categories, Columns, TableReport, Unexplained, by_position, is_property
from provfair.io.tables.names import (
    Match,
    Role,
    could_time,
    find_column,
    is_feedback_flag,
    may_be_duration,
    name_key,
    name_match,
    names_events,
    names_request,
)
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import read_in_chunks
from provfair.io.tables.table import Evidence, Table
from provfair.runtime.storage import ArrayBuilder, Storage, release

UPSAMPLED = "upsampled"
_ID_ROLES: tuple[Role, Role] = ("user", "item")
_ROWS_SAMPLED = 10_000
# These may be a model's output or an event's size, and then another column says which rows count.
_UNSURE_RATINGS = ("score", "weight", "value", "count")
Splits = tuple[Pairs, Pairs, Pairs]


@dataclass(frozen=True, eq=False, kw_only=True)
class InteractionSchema(PairSchema):
    """How to read interactions. `clock` is the column of the time of day, if `time` has only dates."""

    user: str
    rating: str | None
    upsampled: str | None
    time: str | None
    clock: str | None
    categories: Categories
    min_rating: float | None
    has_ratings: bool
    are_qrels: bool

    @classmethod
    def detect(
        cls,
        head: Table,
        options: TableOptions,
        min_rating: float | None = None,
        timed: bool = False,
        trec_run: bool = False,
    ) -> Self:
        """Assign the roles. Times are read only if `timed`, so an unneeded column cannot cause an error."""
        is_trec = options.layout != "wide" and are_qrels(head, trec_run)
        layout = Layout("interactions") if is_trec else Layout.of(head, "interactions", options)
        table = (columns := reshaped_columns(head, layout, options)).table
        usual = by_position(table, "user", None, "item", "rating") if is_trec else _usual_columns(columns)
        columns.refuse_left_over(usual.values(), "user, item, rating, time")
        if not is_trec:
            refuse_shifted_columns(columns)
        rule_out_false_ids(columns, usual.get("user"), usual.get("item"))
        user, item = (columns.required(role, usual.get(role)) for role in _ID_ROLES)
        rating = columns.optional("rating", usual.get("rating"))
        upsampled = (name := find_column(table.columns, UPSAMPLED)) and columns.assign(name, UPSAMPLED)
        time, clock = _time_columns(columns, usual.get("time")) if timed else (None, None)
        empty: dict[str, Role] = {time: "time"} if time and not table.cells[time].count() else {}
        return cls(
            columns.without_rows(),
            layout=layout,
            item=item,
            empty=empty,
            constant=dict(constant_ids(columns, user, item)),
            user=user,
            rating=rating,
            upsampled=upsampled,
            time=None if empty else time,
            clock=clock,
            categories=Categories.of(columns, [] if is_trec else _may_select(columns, rating)),
            min_rating=min_rating,
            has_ratings=bool(rating and table.cells[rating].count()),
            are_qrels=is_trec,
        )

    def parse(self, chunk: Table, evidence: Evidence) -> EncodedRows | None:
        """The rows that count. The other rows of TREC qrels are kept too, without their item."""
        if not len(table := self.rows_of(chunk, evidence)):
            return None
        counts = np.ones(len(table), np.bool_)
        if self.rating:
            counts = self._are_high(table, self.rating, evidence)
        if self.upsampled:
            marked = (read_numbers(table, self.upsampled, None, "Write true or false.") > 0).fill_null(False)
            counts = counts & ~marked.to_numpy()
            evidence.sums["upsampled"] += int(marked.sum())
        evidence.sums["kept"] += int(counts.sum())
        if self.categories.suspects:
            self.categories.gather(table.filter(counts), evidence)
        users, values = required_ids(table, self.user, "user"), {}
        items = required_ids(table, self.item, "item", self.known)
        if self.time:
            dated = with_clock(table, self.time, self.clock)
            times = read_times(dated, self.time, self.options, evidence, any_numbers=True).to_numpy()
            values["time"] = times if self.are_qrels else times[counts]
        if self.are_qrels:
            items = items.only(counts)
        elif not counts.all():
            users, items = users.take(counts), items.take(counts)
        # No later error points at a row, so the line numbers are dropped.
        source = replace(table, cells=pl.DataFrame(), lines=pl.int_range(len(users), eager=True))
        return EncodedRows(source, users, {"item": items}, values)

    def revised(self, head: Table, total: Evidence) -> Self:
        super().revised(head, total)
        sums, name = total.sums, self.source.name
        if sums["rated"] and not self.has_ratings:
            return replace(self, has_ratings=True)
        if sums["low"] == sums["rows"]:
            highest = max(total.rows("ratings").to_series().drop_nulls(), default=-np.inf)
            raise InputError(
                f"No row of {name} has a rating {self._rule}: the highest is {highest!r}. "
                f"Lower {option('min_rating')}, or give {self.columns.hint('rating', 'none')}."
            )
        if not sums["kept"]:
            raise InputError(f"Every row of {name} is marked as upsampled.")
        if found := self.categories.unexplained(total):
            raise self._refusal(found)
        return self

    def report(self, total: Evidence, n_distinct: int) -> TableReport:
        sums, lines, notes, name = total.sums, [], [], self.source.name
        if sums["low"]:
            lines.append(f"Left out {count(sums['low'], 'row')} without a rating {self._rule}.")
        if self.upsampled:
            lines.append(f"Left out {count(sums['upsampled'], 'upsampled row')}.")
        if repeats := sums["kept"] - n_distinct:
            lines.append(f"Merged {count(repeats, 'repeat')} of a user and an item.")
        if self.rating and 0 < sums["rated"] < sums["rows"] and not is_feedback_flag(self.rating):
            fate = "count as interactions" if self._counts_unrated else "do not count"
            notes.append(f"{name} has {count(sums['rows'] - sums['rated'], 'unrated row')}, which {fate}.")
        is_graded = self.rating and (total.rows("ratings")["rating"] > 0).sum() > 1
        if is_graded and "test" in self.options.scope and self.min_rating is None:
            notes.append(f"The grades in {name} count alike: accuracy takes each rating above 0 as relevant.")
        report = self.columns.report(*lines, notes=notes, total=total)
        merged = [f"{repeats:,} merged"] if repeats else []
        return replace(report, brief=report.brief.saying(sums["rows"] - sums["kept"], *merged))

    @property
    def _counts_unrated(self) -> bool:
        """Whether a row with an empty rating counts as implicit feedback.

        It does not with `--min-rating`, in a column of clicks, or in a test table that has other ratings.
        """
        is_judged = self.has_ratings and "test" in self.options.scope
        return self.min_rating is None and not is_judged and not is_feedback_flag(self.rating or "")

    @property
    def _rule(self) -> str:
        return "above 0" if self.min_rating is None else f"of at least {self.min_rating:g}"

    def _are_high(self, table: Table, column: str, evidence: Evidence) -> Bools:
        remedy = f"Fix it, or give {self.columns.hint('rating', 'none')} to count every row."
        ratings = read_numbers(table, column, self.options.decimal, remedy, evidence).alias("rating")
        table.refuse(~ratings.is_finite(), column, f"That is not a rating. {remedy}")
        is_high = ratings > 0 if self.min_rating is None else ratings >= self.min_rating
        # The highest rating, and the lowest that counts.
        ends = ratings.max(), ratings.filter(is_high).min()
        evidence.keep("ratings", pl.Series("rating", ends, pl.Float64).to_frame())
        is_high = is_high.fill_null(self._counts_unrated)
        evidence.sums.update(rated=ratings.count(), low=int((~is_high).sum()))
        return is_high.to_numpy()

    def _refusal(self, found: Unexplained) -> InputError:
        as_rating = f" If those above 0 or true do, give {self.columns.hint('rating', found.flag or '')}."
        return InputError(
            f"{found.described(self.source)} That may say which rows are interactions. If only some values "
            f"count, name them with {found.hint(self.options)}.{as_rating if found.flag else ''} If none of "
            f"this makes a difference, give {self.columns.hint('rating', self.rating or 'none')}."
        )


def _may_select(columns: Columns, rating: str | None) -> list[str]:
    """The unused columns that could say which rows count.

    If the table has a clear rating column, only those named like an event or a feedback flag are suspects.
    """
    if columns.chosen("rating") is not None:
        return []
    is_plain = rating and columns.table.headed and name_key(rating).removesuffix("s") not in _UNSURE_RATINGS
    unused = [name for name in columns.free if not names_request(name) and not name_match(name, "time")]
    return [name for name in unused if not is_plain or is_feedback_flag(name) or names_events(name)]


def _usual_columns(columns: Columns) -> Mapping[Role | None, str]:
    """A user, an item, and then a rating, a time or both, in the columns that follow the item."""
    table = columns.table
    usual = dict(by_position(table, "user", "item"))
    ids = (name for role in _ID_ROLES for name in columns.candidates(role, [usual.get(role)]))
    later = table.numbered[max((int(name) for name in ids if name in table.numbered), default=0) :]
    if later and are_times(table, later[0]):
        return usual | {"time": later[0]}
    has_time = len(later) > 1 and (are_times(table, later[1]) or are_numbers(table, later[1]))
    roles: list[Role] = ["rating", "time"] if has_time else ["rating"]
    return usual | dict(zip(roles, later, strict=False))


def _time_columns(columns: Columns, usual: str | None) -> tuple[str | None, str | None]:
    """The column of times, and that of the time of day if the first has only dates."""
    table = columns.table
    # A `signup_date` has one value for each user, and an `added_date` one for each item.
    unsure = [
        name
        for name in columns.free
        if name_match(name, "time") < Match.EXACT and name != usual and could_time(name)
    ]
    dated = [name for name in unsure if are_times(table, name)]
    columns.ruled_out |= {name for name in dated if is_property(table.cells, name, *columns.owners)}
    columns.ruled_out |= {name for name in unsure if may_be_duration(name) and name not in dated}
    time, clock = time_and_clock(columns, usual)
    if time is None:
        doubtful = [name for name in dated if name not in columns.ruled_out]
    elif time == usual:  # It may as well be a label.
        doubtful = [time] if table.texts(time).is_in(["0", "1"]).all() else []
    else:
        is_sure = (
            name_match(time, "time") is Match.EXACT or are_times(table, time) or not table.cells[time].count()
        )
        doubtful = [] if is_sure else [time]
    for name in doubtful if columns.chosen("time") is None else ():
        raise InputError(
            f"{table.name}: {table.called(name)} may or may not say when each row happened. Give "
            f"{option('column', quoted('time=' + name))} to split by it, or "
            f"{option('column', 'time=none')} to split at random."
        )
    return time, clock


@dataclass(frozen=True, eq=False)
class InteractionTable:
    """Distinct pairs in file order. A repeated pair stands where its earliest row does."""

    pairs: Pairs
    times: Ints | Floats | None
    report: TableReport


def read_interactions(
    source: Source, options: TableOptions, min_rating: float | None, *, timed: bool = False
) -> InteractionTable:
    """The whole table, in memory. Times are read only if `timed`."""
    detect = partial(InteractionSchema.detect, min_rating=min_rating, timed=timed)
    table = read_in_chunks(as_input(source), options, "interactions", detect, list[EncodedRows])
    users = Ids.joined([c.users for c in table.stored])
    items = Ids.joined([c.labels["item"] for c in table.stored])
    times = np.concatenate([chunk.values["time"] for chunk in table.stored]) if table.schema.time else None
    pairs = Pairs(table.name, users, items, users.distinct if table.schema.are_qrels else id_series())
    rows = earliest_rows(pair_keys(pairs.codes()), np.flatnonzero(items.codes >= 0), times)
    return InteractionTable(
        pairs if len(rows) == len(pairs) else pairs.take(rows),
        None if times is None else times[rows],
        table.schema.report(table.total, len(rows)),
    )


def refuse_idle_min_rating(min_rating: float | None, tables: Sequence[TableReport]) -> None:
    if min_rating is not None and not any("rating" in table.roles.values() for table in tables):
        names = " or ".join(table.name for table in tables) or f"{option('train')} or {option('test')}"
        raise OptionError(
            f"{option('min_rating')} needs ratings, and there are none in {names}. Name their column with "
            f"{option('column', 'rating=NAME')}, or leave the option out."
        )


def leak_notes(leaked: int, n_pairs: int, name: str, earlier: str) -> list[str]:
    """A note on the pairs of a held-out table that an earlier one has too."""
    if leaked == n_pairs:
        raise InputError(f"Every pair of {name} is in {earlier} too, so none is held out.")
    return [f"Left out of {name}: {count(leaked, 'pair')} also in {earlier}."] if leaked else []


def earliest_rows(keys: Ints, rows: Ints, times: Ints | Floats | None = None) -> Ints:
    """Of these rows, the earliest of each pair, in file order."""
    keys = keys[rows]
    ordered = np.sort(keys)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return rows
    copies = np.flatnonzero(pl.Series(keys).is_in(pl.Series(repeated).implode()).to_numpy())
    if times is not None:
        copies = copies[np.argsort(times[rows[copies]], kind="stable")]
    return np.delete(rows, copies[~pl.Series(keys[copies]).is_first_distinct().to_numpy()])


def distinct_pairs(table: StoredTable, run: Run, storage: Storage) -> tuple[Interactions, int]:
    """A stored table's pairs that the run does not train on, by user, and how many distinct pairs it has."""
    numbers, train = positions(table.ids("item").distinct, id_series(run.catalog.items)), run.train

    def of_block(block: Block) -> tuple[Interactions, int]:
        users, items = block.users + np.int32(block.first_user), block["item"]
        rows = earliest_rows(pair_keys(Interactions(users, items)), np.flatnonzero(items >= 0))
        pairs = Interactions(users[rows], numbers[items[rows]])
        bounds = np.array([block.first_user, block.first_user + block.n_users], np.int32)
        trained_rows = slice(*np.searchsorted(train.users, bounds))
        is_new = (
            ~are_among(pairs, Interactions(train.users[trained_rows], train.items[trained_rows]))
            if len(train)
            else slice(None)
        )
        release(train.users, train.items)
        return Interactions(pairs.users[is_new], pairs.items[is_new], np.unique(users[items < 0])), len(pairs)

    builders, n_distinct = [ArrayBuilder(np.int32, storage) for _ in range(3)], 0
    for pairs, n_pairs in table.map_blocks(of_block):
        for builder, values in zip(builders, (pairs.users, pairs.items, pairs.judged), strict=True):
            builder.append(values)
        n_distinct += n_pairs
    return Interactions(*(builder.array() for builder in builders)), n_distinct


def split_table(
    table: InteractionTable, least: tuple[int, int], ratios: Ratios, seed: int | None, report: ReadReport
) -> Splits:
    """Split by time, or at random if there is a `seed`. `least` are `--min-user` and `--min-item`."""
    pairs, times = table.pairs, table.times
    if least != (1, 1):
        kept = _core(pairs, least, report)
        pairs, times = pairs.take(kept), None if times is None else times[kept]
    if seed is not None:
        times = np.random.default_rng(seed).permutation(len(pairs))
    elif times is None:
        raise OptionError(
            f"{option('split', 'temporal')} needs times, and {pairs.name} has none. Name their column with "
            f"{option('column', 'time=NAME')}, or use {option('split', 'random')}."
        )
    splits = split_of_rows(pairs.users.codes, times, ratios)
    return pairs.take(splits == TRAIN), pairs.take(splits == VALIDATION), pairs.take(splits == TEST)


def ready_splits(
    train: Pairs, validation: Pairs, test: Pairs, least: tuple[int, int], report: ReadReport
) -> Splits:
    """Clean a split that came as separate files. Only training rows count towards the minimums in `least`."""
    for pairs in filter(len, (validation, test)):
        for noun, ids, known in (("user", pairs.users, train.users), ("item", pairs.items, train.items)):
            match = IdMatch(noun, pairs.name, ids, train.name, known.distinct)
            report.check(match, match.misses_most_of_both and match.misses_most_rows)
    validation, leaks = held_out(validation, train)
    test, more_leaks = held_out(test, train, validation)
    report.notes += leaks + more_leaks
    if least == (1, 1):
        return train, validation, test

    train = train.take(_core(train, least, report))

    def within_core(pairs: Pairs) -> Pairs:
        numbers = pairs.numbered(train.users.distinct, train.items.distinct)
        return pairs.take(((numbers.users >= 0) | (least[0] == 1)) & ((numbers.items >= 0) | (least[1] == 1)))

    return train, within_core(validation), within_core(test)


def held_out(pairs: Pairs, *earlier: Pairs) -> tuple[Pairs, list[str]]:
    """A ready split without the pairs that an earlier one has, and a note if it had any."""
    notes = []
    for other in earlier:
        if len(pairs) and (leaked := pairs.found_in(other)).any():
            notes += leak_notes(int(leaked.sum()), len(pairs), pairs.name, other.name)
            pairs = pairs.take(~leaked)
    return pairs, notes


def _core(pairs: Pairs, least: tuple[int, int], report: ReadReport) -> Bools:
    kept = dense_core(pairs.codes(), *least)
    options = f"{option('min_user', least[0])} and {option('min_item', least[1])}"
    if not kept.any():
        raise InputError(f"No interaction of {pairs.name} is left after {options}. Lower them.")
    report.say(f"Left out {count(int((~kept).sum()), 'interaction')} for {options}.")
    return kept
