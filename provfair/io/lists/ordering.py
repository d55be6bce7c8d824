"""Rows of a table of lists to one ordered list per user."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import count, quoted
from provfair.data.arrays import Bools, Floats, Ints, offsets_of
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.data.stages import Stage
from provfair.io.ids.codes import pair_keys
from provfair.io.lists.positions import with_positions
from provfair.io.lists.rows import ListRows

_SAME_ITEM, _SAME_RANK = "the same item twice", "the same rank twice"
_AS_GIVEN = slice(None)


@dataclass(frozen=True, eq=False)
class Slots:
    """Rows of `source` that are not padding: their places in it, and their users' and items' numbers."""

    source: ListRows
    rows: Ints
    pairs: Interactions

    def take(self, wanted: Ints) -> "Slots":
        pairs = Interactions(self.pairs.users[wanted], self.pairs.items[wanted])
        return Slots(self.source, self.rows[wanted], pairs)

    def numbers(self, role: str) -> Floats | None:
        rows = self.source.rows
        if role not in rows.columns:
            return None
        return rows[role].to_numpy()[self.rows if len(self.rows) < len(rows) else slice(None)]


@dataclass(frozen=True)
class Ordering:
    """What came up while some users' rows were made lists. `decided` are the roles that gave the order."""

    decided: tuple[str, ...]
    disagree: bool
    repeats: int
    padding: int
    users: int
    users_with_only_padding: int

    def __add__(self, other: "Ordering") -> "Ordering":
        return Ordering(
            self.decided,
            self.disagree or other.disagree,
            self.repeats + other.repeats,
            self.padding + other.padding,
            self.users + other.users,
            self.users_with_only_padding + other.users_with_only_padding,
        )

    def told_in(self, stage: Stage) -> Stage:
        """The stage that read the table, with this after the line about the table itself."""
        sentences = [f"{count(self.users, 'list')}."]
        if self.repeats:
            sentences.append(f"Left out {count(self.repeats, 'repeated row')}.")
        sentences.append(f"Ordered by {', then '.join([*self.decided, 'row'])}.")
        if self.disagree:
            sentences.append("Ranks and scores disagree, and the ranks decide.")
        if self.padding:
            sentences.append(f"Left out {count(self.padding, 'row')} of padding.")
        facts = {name: getattr(self, name) for name in ("users", "padding", "users_with_only_padding")}
        read, *rest = stage.summary
        return replace(stage, summary=[read, " ".join(sentences), *rest], facts=facts)


def ordered_lists(given: Slots, row_users: Ints, n_users: int) -> tuple[Ranked, Ordering]:
    """Each user's items by rank, then score, then row. `row_users` are those of all rows, padding too."""
    slots = _without_repeats(given)
    users, ranks, scores = slots.pairs.users, slots.numbers("rank"), slots.numbers("score")
    keys = [key for key in (ranks, None if scores is None else -scores) if key is not None]
    order = _AS_GIVEN if (users[1:] >= users[:-1]).all() else np.argsort(users, kind="stable")
    same_user = np.diff(users[order]) == 0
    if unsorted := _falls(keys, order, same_user):
        frame = pl.DataFrame([users, *keys], orient="col")
        order = frame.select(pl.arg_sort_by(frame.columns, maintain_order=True)).to_series().to_numpy()
    if ranks is not None and len(tied := np.flatnonzero(same_user & (np.diff(ranks[order]) == 0))):
        places = np.arange(len(users))[order]
        _refuse_mixed_lists(slots, places[tied], places[tied + 1], _SAME_RANK)
        if unsorted:
            _refuse_restarts(slots, places[tied], places[tied + 1])

    lengths = np.bincount(users, minlength=n_users)
    weights = slots.numbers("weight")
    lists = Ranked(
        offsets_of(lengths),
        slots.pairs.items[order],
        None if scores is None else scores[order],
        weights=None if weights is None else weights[order],
    )
    disagree = ranks is not None and scores is not None and _falls([-scores], order, same_user)
    if ranks is not None:
        lists = with_positions(lists, ranks[order], slots.source, disagree)
    with_rows = int(np.count_nonzero(np.bincount(row_users)))
    ordering = Ordering(
        decided=tuple(role for role, values in (("rank", ranks), ("score", scores)) if values is not None),
        disagree=disagree,
        repeats=len(given.rows) - len(slots.rows),
        padding=len(row_users) - len(given.rows),
        users=with_rows,
        users_with_only_padding=with_rows - int(np.count_nonzero(lengths)),
    )
    return lists, ordering


def _falls(keys: list[Floats], order: Ints | slice, undecided: Bools) -> bool:
    """Whether two neighbours in one list stand against the order of these keys."""
    for key in keys:
        ordered = key[order]
        if (undecided & (ordered[1:] < ordered[:-1])).any():
            return True
        undecided = undecided & (ordered[1:] == ordered[:-1])
    return False


def _without_repeats(slots: Slots) -> Slots:
    """Identical rows count once. Any other repeat of a user and an item is refused."""
    keys = pair_keys(slots.pairs)
    keys.sort()
    if (keys[1:] != keys[:-1]).all():
        return slots
    keys = pair_keys(slots.pairs)
    order = np.argsort(keys, kind="stable")
    repeated = np.flatnonzero(np.diff(keys[order]) == 0)
    earlier, later = order[repeated], order[repeated + 1]
    _refuse_mixed_lists(slots, earlier, later, _SAME_ITEM)
    for role in ("rank", "score", "weight"):
        values = slots.numbers(role)
        if values is not None and len(differing := np.flatnonzero(values[earlier] != values[later])):
            first = differing[np.argmin(later[differing])]
            raise InputError(
                f"{_repeat(slots, earlier[first], later[first], _SAME_ITEM)}, with another {role}. "
                "An item stands in a list once: remove one of the rows."
            )
    return slots.take(np.delete(np.arange(len(keys)), later))


def _refuse_mixed_lists(slots: Slots, earlier: Ints, later: Ints, what: str) -> None:
    """Stop if a column tells these clashing rows apart: the table then holds several lists per user."""
    table = slots.source.table
    differences = {}
    for column in slots.source.other_columns:
        cells = table.cells[column]
        differs = cells.gather(slots.rows[earlier]).ne_missing(cells.gather(slots.rows[later]))
        # Items that share a rank differ in any column that describes them, such as their title.
        if differs.any() and (what == _SAME_ITEM or _restarts_ranks(slots, column)):
            differences[column] = differs
    if not differences:
        return
    column = min(differences, key=lambda name: (-differences[name].sum(), table.cells[name].n_unique()))
    first = differences[column].arg_true()[0]
    raise InputError(
        f"{_repeat(slots, earlier[first], later[first], what)}, and {table.called(column)} tells the rows "
        "apart. Keep the rows of one of its values, or measure each with `provfair evaluate FILE "
        f"{option('compare', quoted(column))}`. If each value is one request, give "
        f"{option('column', quoted('user=' + column))}."
    )


def _refuse_restarts(slots: Slots, earlier: Ints, later: Ints) -> None:
    """Stop at ranks such as 1, 2, 1, 2, which are two lists. `earlier` and `later` rows share a rank."""
    users, scores = slots.pairs.users, slots.numbers("score")
    rank, step = pl.col("rank"), pl.col("rank").diff()
    is_top = rank == rank.min()
    returns = is_top & (step < 0)
    lists = (
        pl.DataFrame({"user": users, "rank": slots.numbers("rank")})
        .with_row_index("row")
        .filter(np.isin(users, users[earlier]))
        .group_by("user", maintain_order=True)
        .agg(
            first=pl.col("row").filter(is_top).first(),
            again=pl.col("row").filter(returns).first(),
            # After a tie for first place, 1, 1, 3 is one list in any order of rows.
            restarts=returns.any() & (is_top.sum() > 1) & (rank == rank.min() + 1).any(),
            in_runs=((step > 0) | returns).all() & ((rank == rank.min() + 1).sum() > 1),
        )
    )
    # Tied scores explain tied ranks, unless the rows run through the ranks too evenly for chance.
    explained = scores is not None and bool((scores[earlier] == scores[later]).all())
    wrong = lists.filter("restarts", pl.col("in_runs") | (not explained))
    if len(wrong) > (len(lists) // 2 if explained else 0):
        raise InputError(
            f"{_repeat(slots, wrong[0, 'first'], wrong[0, 'again'], _SAME_RANK)}: the ranks start again, as "
            "in a second list. Keep one list for each user, or name the column that numbers the lists with "
            f"{option('column', 'user=NAME')}. If these are ties, sort the rows by rank."
        )


def _restarts_ranks(slots: Slots, column: str) -> bool:
    """Whether a user's rows with one value of the column make lists of their own, each from the top."""
    values = slots.source.table.cells[column].gather(slots.rows)
    rows = pl.DataFrame({"user": slots.pairs.users, "value": values, "rank": slots.numbers("rank")})
    lists = rows.group_by("user", "value").agg(pl.min("rank"), pl.len())
    return len(lists) < len(rows) and (lists["rank"] <= 1).all()


def _repeat(slots: Slots, earlier: int, later: int, what: str) -> str:
    table, (first, second) = slots.source.table, slots.rows[[earlier, later]].tolist()
    user, item = slots.source.rows.select("user", "item").row(second)
    return f"{table.place(first, second)}: the user {quoted(user)} has {what} ({quoted(item)})"
