"""A block of users' rows split into their lists, and the rows of one list that repeat or disagree."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Bools, Ints, offsets_of, stable_argsort
from provfair.io.blocks import Block
from provfair.io.ids import combined, first_rows
from provfair.io.lists.columns import SLICE, RowsClashError, split_by
from provfair.io.lists.schema import HASHED, KEY, PERSON, REQUEST, ListSchema
from provfair.io.tables import where
from provfair.io.tables.names import is_stamp

_SAME_ITEM, _SAME_RANK = "the same item twice", "the same rank twice"
_ROLES: Sequence[str] = ("rank", "score", "weight", "pinned", "click")


def split_into_lists(block: Block, schema: ListSchema) -> Block:
    """The block with a number for each list in place of each user. A user without rows keeps one number.

    An id needs to tell only one user's requests apart. They stay in order of first appearance.
    """
    if schema.keys.by_row:
        return _numbered(block, block.users, np.ones(len(block), np.int64))
    if not schema.keys.request:
        return block
    keys = block[KEY].view(np.uint64) if len(block) else np.empty(0, np.uint64)
    starts: Ints = np.flatnonzero(_changes(block.users) | _changes(keys))
    lengths = np.diff(starts, append=len(block))
    first = first_rows(pl.Series(combined(block.users[starts].astype(np.uint64), keys[starts])))
    if not (is_first := first == np.arange(len(first))).all():  # the rows of some requests are mixed
        rows = np.repeat(first, lengths)
        lengths = np.bincount(rows, minlength=len(first))[is_first]
        block = block.take(stable_argsort(rows))
        starts = offsets_of(lengths)[:-1]
    return _numbered(block, block.users[starts], lengths)


def _numbered(block: Block, users: Ints, lengths: Ints) -> Block:
    """Renumber a block by list, given each list's user and length."""
    n_lists = np.bincount(users, minlength=block.n_users)
    numbers = np.arange(len(users)) + np.cumsum(n_lists == 0)[users]
    owners = np.repeat(np.arange(block.n_users, dtype=np.int32), np.maximum(n_lists, 1))
    rows = np.repeat(numbers.astype(np.int32), lengths)
    return replace(block, n_users=len(owners), users=rows, owners=owners)


def _changes(values: NDArray[Any]) -> Bools:
    changes = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return changes


def list_facts(block: Block, schema: ListSchema) -> dict[str, NDArray[Any]]:
    """For each list of a split block, its `owner` and whatever its rows share. -1 is for none."""
    facts = {} if block.owners is None else {"owner": block.owners + np.int32(block.first_user)}
    shared = dict(_shared_columns(schema))
    starts = np.flatnonzero(is_start := _changes(block.users)) if shared else np.empty(0, np.intp)
    for name, column in shared.items():
        facts[name] = np.full(block.n_users, -1, np.int64 if name == KEY else np.int32)
        values = block[name]
        per_list = values[starts]
        if name not in (KEY, REQUEST) and (_changes(values) & ~is_start).any():
            per_list = _agreed(block, values, starts, name, column, schema)
        facts[name][block.users[starts]] = per_list
    return facts


def _shared_columns(schema: ListSchema) -> Iterator[tuple[str, str]]:
    """The columns that have one value for each list, as pairs of stored name and column name."""
    keys, extras = schema.keys, schema.extras
    named: Mapping[str, str | None] = {
        KEY if extras.log else REQUEST: "+".join(keys.request),
        PERSON: keys.person,
        "day": extras.time,
        **{SLICE + name: name for name in extras.sliced},
    }
    return ((name, column) for name, column in named.items() if column)


def _agreed(block: Block, values: Ints, starts: Ints, name: str, column: str, schema: ListSchema) -> Ints:
    """Each list's value of a column on which its rows must agree.

    Empty cells are ignored, and a request that runs past midnight has the day of its first row.
    """
    lengths = np.diff(starts, append=len(values))
    if name == "day":
        agreed: Ints = np.minimum.reduceat(values, starts)
        wrong = values - np.repeat(agreed, lengths) > int(schema.keys.has_requests)
    else:
        agreed = np.maximum.reduceat(values, starts)
        wrong = (values >= 0) & (values != np.repeat(agreed, lengths))
    if not wrong.any():
        return agreed
    keys, table, row = schema.keys, schema.source, int(wrong.argmax())
    if keys.events:
        raise RowsClashError(table.name)
    user_rows = np.flatnonzero(block.users == block.users[row])
    other = user_rows[values[user_rows] == agreed[np.searchsorted(starts, user_rows[0])]][0]
    if name == PERSON:
        remedy = f"Give {option('column', quoted(f'request={keys.user}'))} in place of naming it as the user"
    else:
        remedy = f"If they are separate lists, give {option('column', split_by(schema.columns, column))}"
    raise InputError(
        f"{block.place(row, other)}: these rows of one list differ in {table.called(column)}. {remedy}."
    )


@dataclass(frozen=True, eq=False)
class RepeatChecker:
    """`users` are the ids of all users, and `items` those of the table's own."""

    schema: ListSchema
    users: Sequence[str]
    items: pl.Series

    def without_repeats(self, block: Block, items: Ints) -> Block:
        """Identical rows count once, as does an impression logged twice. Any other repeat is refused."""
        dtype = np.promote_types(np.min_scalar_type(block.n_users * len(self.items)), np.uint32)
        keys = block.users.astype(dtype) * dtype.type(len(self.items)) + items.astype(dtype)
        ordered = np.sort(keys)
        if (ordered[1:] != ordered[:-1]).all():
            return block
        order = np.argsort(keys, kind="stable")
        repeated = np.flatnonzero(ordered[1:] == ordered[:-1])
        earlier, later = order[repeated], order[repeated + 1]
        stamps, roles = self._stamps(block, earlier, later), _ROLES
        self._refuse_mixed_lists(block, earlier, later, _SAME_ITEM, stamps)
        if "click" in block and self.schema.keys.has_requests and "weight" not in block:
            # The row with the click stays, since one is often logged as a later copy of its impression.
            order = np.lexsort((-block["click"], keys))
            earlier, later = order[repeated], order[repeated + 1]
            roles = _ROLES[:-1]
        for role in (role for role in roles if role in block):
            if len(differing := np.flatnonzero(block[role][earlier] != block[role][later])):
                first = differing[np.argmin(later[differing])]
                raise InputError(
                    f"{self._repeat(block, earlier[first], later[first], _SAME_ITEM)}, with another {role}. "
                    "An item stands in a list once: remove one of the rows."
                )
        return block.take(np.delete(np.arange(len(block)), later))

    def refuse_shared_pins(self, block: Block) -> None:
        rows = np.flatnonzero((pins := block["pinned"]) >= 0)
        keys = block.users[rows].astype(np.int64) << 16 | pins[rows]
        order = np.argsort(keys, kind="stable")
        for place in np.flatnonzero(np.diff(keys[order]) == 0)[:1]:
            earlier, later = rows[order[place : place + 2]]
            what = f"a second item pinned at position {pins[later] + 1}"
            raise InputError(
                f"{self._repeat(block, earlier, later, what)}. "
                "Give each pinned item its own position, in place of a 1 that only says that it is pinned."
            )

    def refuse_restarts(self, block: Block, order: Ints | None, tied: Bools) -> None:
        """Stop at ranks such as 1, 2, 1, 2. In `order`, the `tied` rows share the next one's rank."""
        if not len(places := np.flatnonzero(tied)):
            return
        earlier, later = (places, places + 1) if order is None else (order[places], order[places + 1])
        self._refuse_mixed_lists(block, earlier, later, _SAME_RANK)
        if order is None:
            return
        rank, step = pl.col("rank"), pl.col("rank").diff()
        is_top = rank == rank.min()
        returns = is_top & (step < 0)
        lists = (
            pl.DataFrame({"user": block.users, "rank": block["rank"].astype(np.float64)})
            .with_row_index("row")
            .filter(np.isin(block.users, block.users[earlier]))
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
        explained = "score" in block and bool((block["score"][earlier] == block["score"][later]).all())
        wrong = lists.filter("restarts", pl.col("in_runs") | (not explained))
        if len(wrong) > (len(lists) // 2 if explained else 0):
            raise InputError(
                f"{self._repeat(block, wrong[0, 'first'], wrong[0, 'again'], _SAME_RANK)}: the ranks start "
                "again, as in a second list. Keep one list for each user, or name the column that numbers "
                f"the lists with {option('column', 'request=NAME')}. If these are ties, sort them by rank."
            )

    def _stamps(self, block: Block, earlier: Ints, later: Ints) -> list[str]:
        """The columns in which two records of one impression may differ: the time, and the event's own id."""
        if not (self.schema.keys.has_requests and "rank" in block) or "weight" in block:
            return []
        if (block["rank"][earlier] != block["rank"][later]).any():
            return []
        return [
            name
            for name in self.schema.hashed
            if is_stamp(name) or self.schema.columns.roles.get(name) == "time"
        ]

    def _refuse_mixed_lists(
        self, block: Block, earlier: Ints, later: Ints, what: str, ignored: Sequence[str] = ()
    ) -> None:
        """Stop if a column tells these clashing rows apart: the table then holds several lists per user."""
        table, events = self.schema.source, self.schema.keys.events
        if events and "weight" in block:
            raise RowsClashError(table.name)
        found: list[tuple[int, int, int, str, int]] = []
        for name in (name for name in self.schema.hashed if name not in ignored):
            cells = block[HASHED + name]
            differs = cells[earlier] != cells[later]
            if name in events and differs.any():
                raise RowsClashError(table.name)
            # Items that share a rank differ in any column that describes them, such as their title.
            if differs.any() and (what == _SAME_ITEM or _restarts_ranks(block, cells)):
                found.append(
                    (-int(differs.sum()), len(np.unique(cells)), len(found), name, int(differs.argmax()))
                )
        if found:
            *_, name, first = min(found)
            remedy = (
                f"Keep the rows of one value with {where.hint(self.schema.options, name, where.ONE_VALUE)}."
            )
            # Rows that do not start at the top are no lists of their own. They may be clicks.
            if "rank" not in block or _restarts_ranks(block, block[HASHED + name]):
                remedy += (
                    " If each value has whole lists of its own, evaluate each with "
                    f"{option('compare', quoted(name))}, or count them all with "
                    f"{option('column', split_by(self.schema.columns, name))}."
                )
            raise InputError(
                f"{self._repeat(block, earlier[first], later[first], what)}, and {table.called(name)} tells "
                f"the rows apart. {remedy}"
            )

    def _repeat(self, block: Block, earlier: int, later: int, what: str) -> str:
        keys, item = self.schema.keys, self.items[int(block["item"][later])]
        user = f"{self.schema.columns.roles[keys.user or '']} {quoted(self.users[block.user_of(later)])}"
        within = " in one request" if keys.request else ""
        return f"{block.place(earlier, later)}: the {user} has {what} ({quoted(item)}){within}"


def _restarts_ranks(block: Block, cells: Ints) -> bool:
    """Whether a user's rows with one value of a column make lists of their own, each from the top."""
    rows = pl.DataFrame({"user": block.users, "value": cells, "rank": block["rank"]})
    lists = rows.group_by("user", "value").agg(pl.min("rank"))
    return len(lists) < len(rows) and (lists["rank"] <= 1).all()
