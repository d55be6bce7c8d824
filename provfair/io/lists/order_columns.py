"""Which columns order a table of lists. A wrong guess would reverse every list, so names are not enough."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Bools
from provfair.io.tables.categories import is_property
from provfair.io.tables.cells import are_fractions, are_numbers, are_times, loose_numbers
from provfair.io.tables.columns import Columns
from provfair.io.tables.names import (
    Match,
    Role,
    could_order,
    has_role,
    is_final_score,
    may_number_slots,
    name_match,
    words_of,
)
from provfair.io.tables.table import Table

_LIST, _ITEM = "\0list", "\0item"
_LISTS_SAMPLED = 1_000
_VALUE = pl.col("value")
_STEP = _VALUE.diff().over("user")
# Fewer neighbouring rows than this may all stand in one direction by chance.
_STEPS_FOR_A_TREND = 4
_LENGTH_PER_ROW_SEEN = 3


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
