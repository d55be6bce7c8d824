"""The schema of a table of lists: the role of each column, those that order it, and its rows as numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.errors import InputError
from provfair.core.limits import MAX_RANK
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.data.arrays import Bools, Floats
from provfair.data.placeholders import extremes, mask_limit
from provfair.data.ranked import LogOptions
from provfair.io.blocks import (
    EncodedRows,
    PairSchema,
    constant_ids,
    required_ids,
    reshaped_columns,
    rule_out_false_ids,
)
from provfair.io.ids import Ids
from provfair.io.layout import Layout, is_trec_run
from provfair.io.lists.columns import (
    ExtraColumns,
    ListKeys,
    LogChecks,
    refuse_unclear_rows,
)
from provfair.io.lists.outcomes import ClickJoin, ClickTable, Outcomes
from provfair.io.tables import where
from provfair.io.tables.cells import (
    NO_VALUE,
    are_fractions,
    are_numbers,
    are_times,
    loose_numbers,
    read_numbers,
)
from provfair.io.tables.columns import Columns, TableReport, by_position, is_property
from provfair.io.tables.names import (
    Match,
    Role,
    could_order,
    has_role,
    is_final_score,
    is_position,
    may_number_slots,
    name_match,
    words_of,
)
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Evidence, Table

_LIST, _ITEM = "\0list", "\0item"
_LISTS_SAMPLED = 1_000
_VALUE = pl.col("value")
_STEP = _VALUE.diff().over("user")
# Fewer neighbouring rows than this may all stand in one direction by chance.
_STEPS_FOR_A_TREND = 4
_LENGTH_PER_ROW_SEEN = 3

HASHED = "hashed:"
"""Starts the name of a column that does not make the lists. Its cells only tell rows apart."""
KEY, REQUEST, PERSON = "request key", "request", "person"
"""The stored names of a request id's hash, of the id itself, and of `ListKeys.person`."""

_PADDING_ITEM = "-1"
_Numbers = Mapping[Role, NDArray[Any]]
_RULES: dict[Role, str] = {
    "rank": (
        f"A rank is a whole number from 0 or 1, up to the limit of {MAX_RANK:.0e}. If higher is better, give "
        f"{option('column', 'score=NAME')}, and if lower is, {option('column', 'distance=NAME')}."
    ),
    "score": "A score is a finite number, or -inf for padding.",
    "distance": "A distance is a finite number, or inf for padding.",
    "weight": "A weight is the number of times that the row was shown.",
}


# Which columns order a table of lists. A wrong guess would reverse every list, so names are not enough.


@dataclass(frozen=True, eq=False)
class OrderSample:
    """Where names cannot tell what orders the lists, the first lists are collected from the whole table.

    The head alone would have only a part of each list, if the rows are shuffled or sorted by rank.
    """

    lists: NDArray[np.uint64]
    item: str
    numeric: Sequence[str]

    def of(self, table: Table, hashes: NDArray[np.uint64], is_shown: Bools) -> pl.DataFrame:
        """The sampled lists' rows among these, with the hash of each one's list."""
        table = table.filter(is_sampled := is_shown & np.isin(hashes, self.lists))
        numbers = {name: loose_numbers(table.cells[name]) for name in self.numeric}
        return pl.DataFrame({_LIST: hashes[is_sampled], _ITEM: table.texts(self.item), **numbers})


def order_columns(
    columns: Columns, item: str, hashes: Callable[[], NDArray[np.uint64]], lists: pl.DataFrame | None
) -> tuple[dict[Role, str], OrderSample | None]:
    """The table's rank and score or distance columns, and a sample of lists if one must confirm them.

    `hashes` gives each row's list. `lists` are that sample, once it has been collected.
    """
    table = columns.table
    numeric = [name for name in columns.free if are_numbers(table, name)]
    is_unclear = any(name in table.numbered and not are_fractions(table, name) for name in numeric)

    def new_sample(names: Sequence[str]) -> OrderSample:
        first = pl.Series(hashes()).unique(maintain_order=True).head(_LISTS_SAMPLED)
        return OrderSample(first.to_numpy(), item, list(dict.fromkeys(names)))

    rank = rank_column(columns)
    distance = columns.optional("distance") if columns.chosen("distance") is not None else None
    usual: Mapping[Role, str] = {}
    if numeric and not (table.headed or distance):
        is_shown = table.texts(item).ne_missing("-1").to_numpy()
        rows = new_sample(numeric).of(table, hashes(), is_shown) if lists is None else lists
        usual = _unnamed_numbers(columns, rows, may_wait=lists is None)
    rank = rank or (columns.optional("rank", usual["rank"]) if "rank" in usual else None)
    score = columns.optional("score", usual.get("score")) if not distance or columns.chosen("score") else None
    if score and distance:
        raise InputError(
            f"{table.name}: {option('column')} names both a score and a distance. Keep one of them."
        )
    if not (score or distance) and columns.chosen("score") is None:
        distance = columns.optional("distance")
    found: dict[Role, str | None] = {"rank": rank, "score": score, "distance": distance}
    named = {role: name for role, name in found.items() if name}

    is_open = (is_unclear and lists is None) or [] in (columns.chosen("rank"), columns.chosen("score"))
    columns.refuse_left_over([*columns.roles, *(numeric[:2] if is_open else ())], "user, item, rank, score")
    if lists is not None:
        _refuse_other_order(columns, lists, named)
    is_plain = (
        not distance
        and name_match(score or "score", "score") is Match.EXACT
        and set(numeric).isdisjoint(columns.free)
    )
    return named, new_sample([*numeric, *named.values()]) if is_unclear or not (rank or is_plain) else None


def rank_column(columns: Columns) -> str | None:
    # A `bestseller_rank` or a `prob_pos` only ends like a rank. `_refuse_other_order` judges its content.
    columns.ruled_out |= {
        name
        for name in columns.free
        if name_match(name, "rank") < Match.EXACT and not name_match(name, "score")
    }
    rank = columns.optional("rank")
    columns.ruled_out.clear()
    return rank


def _refuse_other_order(columns: Columns, lists: pl.DataFrame, named: Mapping[Role, str]) -> None:
    """Without ranks, stop if the order could as well be the reverse, or that of an unused column."""
    table, scores = columns.table, named.get("score") or named.get("distance")
    alternatives = [
        name
        for name in columns.free
        if could_order(name) and name in lists.columns and not are_times(table, name)
        if any(map(has_role, words_of(name))) or not is_property(lists, name, _ITEM)
    ]
    is_plain = scores is None or ("score" in named and name_match(scores, "score") is Match.EXACT)
    if not named.keys() & {"rank", "score", "distance"} and columns.chosen("rank") is None:
        alternatives += [name for name in columns.free if _numbers_shuffled_slots(lists, name)]
    if "rank" in named or (is_plain and not alternatives):
        return
    if scores:
        if not is_plain:
            _refuse_reversed(columns, lists, "score" if "score" in named else "distance", scores)
        lists = lists.sort(scores, descending="score" in named, maintain_order=True)
    for name in alternatives:
        _refuse_alternative(columns, _values(lists, name), name, named)


def _values(lists: pl.DataFrame, name: str) -> pl.DataFrame:
    return lists.select(user=_LIST, value=name).drop_nulls("value")


def _numbers_shuffled_slots(lists: pl.DataFrame, name: str) -> bool:
    """Whether a column that is named like an id counts each list's items, in another order than the rows."""
    if not (may_number_slots(name) and name in lists.columns):
        return False
    values = _values(lists, name)
    if not (_steps(values) < 0).any() or not _are_whole(values["value"]) or values.is_duplicated().any():
        return False
    # Rows may have been left out of a list.
    longest = pl.len().over("user").max()
    return bool(values.select((_VALUE.min() <= 1) & (_VALUE.max() < _LENGTH_PER_ROW_SEEN * longest)).item())


def _refuse_reversed(columns: Columns, lists: pl.DataFrame, role: Role, name: str) -> None:
    """Lists are saved best first. When every one runs from worst to best, the direction is in doubt."""
    steps = _steps(_values(lists, name)) * (1 if role == "score" else -1)
    is_chosen = columns.chosen(role) is not None and not (role == "score" and name_match(name, "distance"))
    if is_chosen or (steps < 0).any() or (steps > 0).sum() < _STEPS_FOR_A_TREND:
        return
    table, direction = columns.table, "rises" if role == "score" else "falls"
    higher = f"give {option('column', quoted('score=' + name))}"
    if role == "score" and name_match(name, "distance"):
        higher = "rename the column"
    raise InputError(
        f"{table.name}: {table.called(name)} {direction} along every list, so as a {role} it would reverse "
        f"them all. If lower is better, give {option('column', quoted('distance=' + name))}. If higher is, "
        f"{higher}."
    )


def _refuse_alternative(columns: Columns, lists: pl.DataFrame, name: str, named: Mapping[Role, str]) -> None:
    """Stop if the unused column `name` could order the lists differently. `lists` has its values."""
    table, steps = columns.table, _steps(lists)
    role: Role = "distance" if "distance" in named else "score"
    scores = named.get(role)
    is_chosen = columns.chosen(role) is not None
    remedy = f"{option('column')} " + quoted(f"{role}={scores or 'none'}")
    if not (name_match(name, "rating") or name_match(name, "score")) and _look_like_ranks(lists):
        in_order = (steps == 1).all() and (_start_at_top(lists) or lists["value"].is_unique().all())
        if in_order or columns.chosen("rank") is not None or (is_chosen and not name_match(name, "rank")):
            return
        remedy = f"{option('column', 'rank=none')}"
    else:
        is_score = scores is not None and (role == "distance" or name_match(scores, "score") >= Match.PARTIAL)
        could_replace = not is_score or is_final_score(name) or name_match(name, "distance")
        is_flag = lists["value"].is_in([0.0, 1.0]).all()
        against = steps < 0 if name_match(name, "distance") else steps > 0
        if is_chosen or is_flag or not could_replace or not against.any():
            return
    raise InputError(
        f"{table.name}: {table.called(name)} could order the lists, and it disagrees with the order of "
        f"{table.called(scores) if scores else 'the rows'}. Give {option('column', 'score=NAME')} if higher "
        f"is better, {option('column', 'distance=NAME')} if lower is, or {option('column', 'rank=NAME')} if "
        f"it counts positions. To keep that order, give {remedy}."
    )


def _unnamed_numbers(columns: Columns, lists: pl.DataFrame, may_wait: bool) -> Mapping[Role, str]:
    """Find the rank and the score without a header. With `may_wait`, unclear columns raise no error yet."""
    table = columns.table
    usual: dict[Role, str] = {}
    unclear = []
    for column in [name for name in columns.free if name in table.numbered][:2]:
        if column not in columns.reserved and column in lists.columns:
            if role := _role_of(lists.select(user=_LIST, value=column)):
                usual.setdefault(role, column)
            else:
                unclear.append(column)
    if not unclear or columns.chosen("score") is not None:
        return usual
    if "rank" in usual or "rank" in columns.roles.values() or columns.chosen("rank") is not None or may_wait:
        return {"score": unclear[0], **usual}
    if are_times(table, unclear[0]):
        return usual
    raise InputError(
        f"{table.name}: the whole numbers in column {unclear[0]} could be ranks, with the lowest first, or "
        f"scores, with the highest first. Give {option('column', 'rank=' + unclear[0])} or "
        f"{option('column', 'score=' + usual.get('score', unclear[0]))}."
    )


def _steps(lists: pl.DataFrame) -> pl.Series:
    return lists.select(_STEP).to_series().drop_nulls()


def _are_whole(values: pl.Series) -> bool:
    return not values.has_nulls() and ((values >= 0) & (values % 1 == 0)).all()


def _start_at_top(lists: pl.DataFrame) -> bool:
    return (lists.group_by("user").agg(_VALUE.min())["value"] <= 1).all()


def _look_like_ranks(lists: pl.DataFrame) -> bool:
    """Whole numbers that rise along every list, or that count most lists from the top in any order."""
    steps = _steps(lists)
    if steps.is_empty() or not _are_whole(lists["value"]):
        return False
    counted = lists.group_by("user").agg(n=pl.len(), fits=(_VALUE.min() <= 1) & _VALUE.is_unique().all())
    return (steps > 0).all() or counted.select(pl.col("fits").filter(pl.col("n") > 1).mean() > 0.5).item()


def _role_of(rows: pl.DataFrame) -> Role | None:
    """Whether a column's values look like ranks or scores, or None if they could be either."""
    if not _are_whole(rows["value"]):
        return "score"
    steps = _steps(rows)
    if (steps == 0).all():
        return "score"
    if (steps > 0).all():
        return "rank" if (rows["value"] <= 1).any() or 2 * (steps == 1).sum() > len(steps) else None
    lists = rows.group_by("user").agg(
        low=_VALUE.min(), high=_VALUE.max(), n=pl.len(), distinct=_VALUE.n_unique()
    )
    low, high, n, distinct = pl.col("low"), pl.col("high"), pl.col("n"), pl.col("distinct")
    untied = (distinct == n).all()
    if (steps <= 0).all():
        # 3, 2, 1 may be ranks from the bottom up. 950, 400, 12 and 5, 5, 4 are scores.
        return None if lists.select(untied & (high.max() <= 2 * n.max())).item() else "score"
    from_the_top = ((low <= 1) & (high - low + 1 == n)).filter(n > 1)
    return "rank" if lists.select(untied & (from_the_top.mean() > 0.5)).item() else None


@dataclass(frozen=True)
class Purpose:
    """What the lists are wanted for. Without a `log`, they are to be re-ranked. See `RowsClashError`."""

    compare: str | None = None
    log: LogOptions | None = None
    clashed: bool = False
    clicks: ClickTable | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class ListSchema(PairSchema):
    """How to read lists, scores or a log.

    Attributes:
        numbers: the columns of the rank, the score or distance, and the weight, where there are such.
        mask_limit: scores up to this are padding.
        sample: the lists to collect, if their content has to confirm what orders them.
    """

    purpose: Purpose
    keys: ListKeys
    extras: ExtraColumns
    outcomes: Outcomes
    compare: str | None
    numbers: Mapping[Role, str]
    is_trec: bool
    checks: LogChecks
    clicks: ClickJoin | None
    sample: OrderSample | None
    mask_limit: float = -np.inf

    @classmethod
    def detect(
        cls, head: Table, options: TableOptions, purpose: Purpose, lists: pl.DataFrame | None = None
    ) -> Self:
        """Assign the roles. `lists` is the collected `sample`, if an earlier pass over the table made one."""
        is_trec, log, clicks = is_trec_run(head), purpose.log, purpose.clicks
        layout = Layout("lists") if is_trec else Layout.of(head, "lists", options)
        table = (columns := reshaped_columns(head, layout, options)).table
        compare = purpose.compare and columns.assign(columns.named_by("compare", purpose.compare), "compare")
        usual = by_position(table, "user", *([None] if is_trec else []), "item")
        if clicks:
            columns.ruled_out |= {name for name in columns.free if name_match(name, "click")}
        outcomes = Outcomes()
        if log:
            outcomes = Outcomes.of(
                columns, None if clicks else layout.clicked, clicks.schema if clicks else None
            )
        extras = ExtraColumns.of(columns, log)
        rule_out_false_ids(columns, *usual.values())
        keys = ListKeys.of(columns, usual.get("user"), log is not None, purpose.clashed)
        keys.refuse_slices(extras.sliced, table.cells)
        item, weight = columns.required("item", usual.get("item")), columns.optional("weight")

        found: dict[Role, str | None] = {"weight": weight}
        sample = None
        if is_trec:  # TREC orders by score, and ignores the column of ranks.
            found |= {"rank": columns.optional("rank"), "score": columns.optional("score", "5")}
        elif keys.by_row:  # A score says nothing in a list of one.
            found["rank"] = rank_column(columns)
            refuse_unclear_rows(columns, found["rank"], weight)
        else:
            order, sample = order_columns(columns, item, partial(keys.list_hashes, table, compare), lists)
            found |= order
        numbers = {role: name for role, name in found.items() if name}
        # `export` writes lists without scores with an empty score column.
        is_unscored = {"rank", "score"} <= numbers.keys() and not table.cells[numbers["score"]].count()
        is_log = keys.has_requests or is_position(numbers.get("rank", "")) or not numbers
        is_by_user = not (is_trec or keys.by_row or keys.request)
        schema = cls(
            columns.without_rows(),
            layout=layout,
            item=item,
            empty={numbers.pop("score"): "score"} if is_unscored else {},
            constant=dict(constant_ids(columns, keys.user, item)) if keys.user and is_by_user else {},
            purpose=replace(purpose, clicks=None),
            keys=keys,
            extras=extras,
            outcomes=outcomes,
            compare=compare,
            numbers=numbers,
            is_trec=is_trec,
            checks=LogChecks.of(columns, keys.by_row) if log and is_log else LogChecks(),
            clicks=ClickJoin.of(clicks, columns) if clicks else None,
            sample=sample,
        )
        return replace(schema, mask_limit=mask_limit(extremes(_scores(schema._read(table, Evidence())))))

    @property
    def order(self) -> list[str]:
        """What orders the lists, in words."""
        roles: list[str] = [role for role in ("rank", "score", "distance") if role in self.numbers]
        return [*roles, "descending id, as in trec_eval" if self.is_trec else "row"]

    @property
    def ranks_are_positions(self) -> bool:
        """Whether the ranks say where items were shown, gaps included."""
        words = words_of(self.numbers.get("rank", ""))
        return self.keys.has_requests or "position" in words or "slot" in words

    @property
    def hashed(self) -> list[str]:
        """The columns that could show two rows to be of different lists."""
        timed = [name for name, role in self.columns.roles.items() if role == "time"]
        plain = (name for name in self.columns.free if not self.source.cells[name].dtype.is_nested())
        return [] if self.keys.by_row else [*plain, *timed]

    def parse(self, chunk: Table, evidence: Evidence) -> EncodedRows | None:
        # Amazon Personalize answers a request that failed with an `error` and no items.
        if {"error", "recommendedItems"} <= set(chunk.columns) and chunk.cells["error"].count():
            evidence.sums["errors"] += chunk.cells["error"].count()
            evidence.firsts["error"] = chunk.texts("error").drop_nulls()[0]
        if not len(table := self.rows_of(chunk, evidence)):
            return None
        users, people = self.keys.users(table, requests := self.keys.requests(table))
        items, numbers = Ids.read(table, self.item, self.known), self._read(table, evidence)
        padding = self._padding(table, items, numbers, evidence)
        values = {str(role): self._checked(table, role, column, padding) for role, column in numbers.items()}
        if "distance" in values:
            values["score"] = 0 - values.pop("distance")
        if self.keys.by_row and "weight" in values:
            padding |= values["weight"] == 0
        values |= self.extras.values(table, self.options, padding, evidence)
        values |= self.outcomes.values(table, self.options, evidence)
        for name in self.hashed:
            values[HASHED + name] = table.cells[name].hash().to_numpy().astype(np.uint32)
        labels = {"item": items.only(~padding), **dict(self.extras.labels(table))}
        if people is not None:
            labels[PERSON] = people
        if requests is not None:
            values[KEY] = requests.hashes().view(np.int64)
            if not self.extras.log:
                labels[REQUEST] = requests
        if self.compare:
            labels["compare"] = required_ids(table, self.compare, "value to compare")
        if self.clicks:
            values["click"] = self.clicks.places(
                table, self.keys.list_hashes(table, self.compare), ~padding, evidence
            )
        self._gather(table, numbers, ~padding, labels.get("compare"), evidence)
        return EncodedRows(replace(table, cells=pl.DataFrame()), users, labels, values)

    def revised(self, head: Table, total: Evidence) -> Self:
        super().revised(head, total)
        self.checks.check(self.columns, total)
        self.extras.check(self.source, total)
        scores = extremes(total.rows("scores").to_series().to_numpy())
        if ((scores <= self.mask_limit) != (scores <= mask_limit(scores))).any():
            return replace(self, mask_limit=mask_limit(scores))
        other = self.detect(head, self.options, self.purpose, total.rows("lists")) if self.sample else self
        if other.numbers == self.numbers:
            return self
        return replace(other, clicks=self.clicks, outcomes=self.outcomes)

    def report(self, total: Evidence) -> TableReport:
        table, sums, log = self.source, total.sums, self.purpose.log
        notes = [*self.extras.notes(table, total), *self.outcomes.notes(table, total)]
        if sums["errors"]:
            users = count(sums["errors"], "user")
            notes.append(f"{table.name} has an error for {users}, such as {quoted(total.firsts['error'])}.")
        if self.clicks and log:
            notes += self.clicks.notes(table, total, log.where_present)
        if anonymous := sums["anonymous"]:
            unit = "row" if self.keys.by_row else "request"
            notes.append(
                f"{table.name} names no user in {count(anonymous, 'row')}. Each such {unit} counts as one."
            )
        if self.keys.by_row:
            if "rank" not in self.numbers:
                notes.append(f"{table.name} has no positions, so every impression counts the same.")
        elif self.sample and not self.numbers:
            notes.append(
                f"The lists of {table.name} are in row order. If {sample(self.sample.numeric)} holds scores "
                f"or ranks, give {option('column', 'score=NAME')} or {option('column', 'rank=NAME')}."
            )
        return self.columns.report(notes=notes, total=total)

    def first_rank(self, total: Evidence, value: str) -> int:
        """Whether ranks start at 0 or 1 for a compared value, allowing for rows that `--where` removed."""
        name, log, sums = self.numbers.get("rank", ""), self.purpose.log, total.sums
        if ("from zero", value) in total.firsts:
            return 0
        zeros, ones = (sums["left out at", name, rank] for rank in (0, 1))
        if not log or name in self.source.tested or zeros <= max(sums["at the top"] / 2, 2 * ones):
            return 1
        if log.rank_gaps is None:
            raise InputError(
                f"{self.source.name}: {option('where')} leaves out all {count(zeros, 'row')} whose "
                f"{self.source.called(name)} is 0. If 0 is the top slot, give {option('rank_gaps', 'keep')}. "
                f"If the lists start at 1, add {where.hint(self.options, name, '> 0')}."
            )
        return 0

    def _read(self, table: Table, evidence: Evidence) -> _Numbers:
        """The numeric columns by role, with NaN for an empty cell."""
        numbers = {}
        for role, name in self.numbers.items():
            cells = table.cells[name]
            if cells.dtype == pl.String and self.options.missing_scores == "drop":
                cells = cells.str.replace(NO_VALUE, "nan")
            column, remedy = replace(table, cells=cells.to_frame()), self._remedy(role)
            read = read_numbers(column, name, self.options.decimal, remedy, evidence, role == "weight")
            is_exact = cells.dtype.is_float() or (role == "rank" and cells.dtype.is_integer())
            numbers[role] = (cells if is_exact else read).to_numpy()
        return numbers

    def _padding(self, table: Table, items: Ids, numbers: _Numbers, evidence: Evidence) -> Bools:
        no_item, padding = items.where(items.distinct.is_null()), items.where(items.distinct == _PADDING_ITEM)
        if no_item.any():
            # A row that is empty but for its user is an empty list.
            may_be_blank = bool(self.layout.nested or numbers) or len(table.columns) == 2
            filled = [~np.isnan(values) for role, values in numbers.items() if role != "weight"]
            padding |= no_item & may_be_blank & ~np.any(filled, axis=0)
        evidence.keep("scores", pl.DataFrame({"score": extremes(scores := _scores(numbers))}))
        if len(scores):
            padding |= scores <= np.float64(self.mask_limit)
        if len(scores) and self.options.missing_scores == "drop":
            evidence.sums["unscored"] += int((np.isnan(scores) & ~padding).sum())
            padding |= np.isnan(scores)
        table.refuse(no_item & ~padding, self.item, "Every row needs its item, or -1 for padding.")
        return padding

    def _checked(self, table: Table, role: Role, values: NDArray[Any], padding: Bools) -> NDArray[Any]:
        """Refuse invalid values, and return the rest. Ranks get the smallest type that holds them."""
        column, values = self.numbers[role], np.where(padding, 1, values) if padding.any() else values
        if role != "rank":
            fits = np.isfinite(values) & (values >= 0) if role == "weight" else np.isfinite(values)
            table.refuse(~fits, column, self._remedy(role))
            return values
        if (fits := (values >= 0) & (values <= MAX_RANK)).all():
            whole = values.astype(np.min_scalar_type(-int(values.max(initial=0)) - 2))
            if (whole == values).all():
                return whole
        shown = where.hint(self.options, column, "IS NOT NULL")
        problem = f"If such rows were not shown in a list, leave them out with {shown}. Else fill them in."
        table.refuse(table.cells[column].is_null().to_numpy() & ~padding, column, problem)
        # pandas gives two tied rows the mean of their ranks, such as 1.5.
        values = np.where(fits, values, 0)
        fits &= (values % 1 == 0) | ((values % 1 == 0.5) & (values > 1))
        table.refuse(~fits, column, self._remedy(role))
        return values

    def _remedy(self, role: Role) -> str:
        remedy = f"{_RULES[role]} Fix the row, or leave it out with {option('where')}."
        if role in ("score", "distance"):
            remedy += f" {option('missing_scores', 'drop')} leaves out all rows without one."
        return f"{remedy} If the column is no {role}, give {self.columns.hint(role, 'none')}."

    def _gather(
        self, table: Table, numbers: _Numbers, is_shown: Bools, compared: Ids | None, evidence: Evidence
    ) -> None:
        """Add what these rows show about the whole table."""
        weights = numbers.get("weight")
        evidence.sums["impressions"] += (
            len(table) if weights is None else int(np.ceil(weights[is_shown]).sum())
        )
        named = compared.distinct if compared else pl.Series([""])
        if self.keys.has_requests and (user := self.keys.person or self.keys.user):
            evidence.sums["anonymous"] += (n_anonymous := table.cells[user].null_count())
            if n_anonymous:
                has_user = table.cells[user].is_not_null().to_numpy()
                named = compared.take(has_user).distinct if compared else named.head(int(has_user.any()))
        evidence.keep("named", named.to_frame("value"))
        ranks = numbers["rank"] if "rank" in numbers else np.ones(len(table))
        self.checks.gather(table, is_top := (ranks <= 1) & is_shown, evidence)
        evidence.sums["at the top"] += int(np.count_nonzero(is_top))
        # Each compared value counts its ranks from 0 if it has a 0.
        if (at_zero := (ranks < 1) & is_shown).any():
            for value in compared.take(at_zero).distinct if compared else [""]:
                rows = at_zero & compared.where(compared.distinct == value) if compared else at_zero
                evidence.witness(("from zero", value), table, rows, self.numbers["rank"], "")
        if self.sample:
            cells = table.cells.with_columns(**{self.numbers[role]: numbers[role] for role in numbers})
            hashes = self.keys.list_hashes(table, self.compare)
            evidence.keep("lists", self.sample.of(replace(table, cells=cells), hashes, is_shown))


def _scores(numbers: _Numbers) -> Floats:
    """Higher is better. Empty if the table has neither scores nor distances."""
    return numbers["score"] if "score" in numbers else -numbers.get("distance", np.empty(0))
