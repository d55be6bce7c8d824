"""A stored table of lists to ordered lists, a block of users at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_COMPARED, MAX_K
from provfair.core.progress import Progress, Update
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.data.arrays import Bools, Floats, Ints, offsets_of, stable_argsort
from provfair.data.ranked import Ranked, RankedBuilder
from provfair.data.run import Run
from provfair.io.blocks import Block, StoredTable
from provfair.io.ids import combined, first_rows, id_series, positions
from provfair.io.lists.columns import SLICE, RowsClashError, split_by
from provfair.io.lists.schema import HASHED, KEY, PERSON, REQUEST, ListSchema
from provfair.io.tables import where
from provfair.io.tables.names import is_stamp
from provfair.io.tables.read import ReadTable
from provfair.runtime.storage import ArrayBuilder, Storage

_SAME_ITEM, _SAME_RANK = "the same item twice", "the same rank twice"
_OUTCOMES = ("click", "revenue")
_ROLES: Sequence[str] = ("rank", "score", "weight", "pinned", "changed", *_OUTCOMES)

_DEVIATIONS = (
    5  # Two counts that are equal but for chance differ by this many square roots once in 5,000 times.
)
_LISTS_PER_STRAY = 10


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
        outcomes = [role for role in _OUTCOMES if role in block]
        if outcomes and self.schema.keys.has_requests and "weight" not in block:
            # The row with the click stays, since one is often logged as a later copy of its impression.
            order = np.lexsort((*(-block[role] for role in reversed(outcomes)), keys))
            earlier, later = order[repeated], order[repeated + 1]
            roles = _ROLES[: -len(_OUTCOMES)]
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


@dataclass(frozen=True)
class OrderCounts:
    """What came up while some users' rows were made lists.

    Attributes:
        disagreements: the blocks in which ranks and scores disagree.
        longer: the lists of two or more items. Of those, some are `uneven`, with a tie or a late start, and
            some `doubled`, with every rank more than once.
        from_zero, from_one: where ranks count from 0, the lists that start at 0 and at 1. Of the first,
            some are `skipping` rank 1. Each counts as often as it was shown.
    """

    users: int = 0
    empty_lists: int = 0
    padding: int = 0
    repeats: int = 0
    disagreements: int = 0
    longer: int = 0
    uneven: int = 0
    doubled: int = 0
    from_zero: float = 0
    from_one: float = 0
    skipping: float = 0

    def __add__(self, other: "OrderCounts") -> "OrderCounts":
        return OrderCounts(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def described(self, schema: ListSchema, unscored: int) -> str:
        if schema.keys.by_row:
            return "Each row is " + (
                "as many impressions as its weight." if "weight" in schema.numbers else "one impression."
            )
        sentences = [f"{count(self.users, 'list')}."]
        if self.repeats:
            sentences.append(f"Left out {count(self.repeats, 'repeated row')}.")
        sentences.append(f"Ordered by {', then '.join(schema.order)}.")
        if self.disagreements:
            sentences.append("Ranks and scores disagree, and the ranks decide.")
        if unscored:
            sentences.append(f"Left out {count(unscored, 'row')} without a score.")
        if self.padding > unscored:
            sentences.append(f"Left out {count(self.padding - unscored, 'row')} of padding.")
        return " ".join(sentences)

    def remarks(self, schema: ListSchema) -> list[str]:
        """Short remarks on the order of the lists, if it is not the one that a user would expect."""
        if self.disagreements:
            return ["in order of rank"]
        return ["in the file's order"] if schema.order == ["row"] and not schema.keys.by_row else []


@dataclass(frozen=True, eq=False)
class ListOrderer:
    """Orders the lists of one table.

    Attributes:
        numbers: each of the table's items' number in the run.
        tie_order: for each of the table's items, what decides between equal scores before the row does.
    """

    schema: ListSchema
    repeats: RepeatChecker
    numbers: Ints
    tie_order: Ints | None

    def lists(self, given: Block, first_rank: int) -> tuple[Ranked, OrderCounts]:
        """Each user's items by rank, then score, then row."""
        is_filled = (items := given["item"]) >= 0
        filled = given if is_filled.all() else given.take(is_filled)
        block = filled
        if not self.schema.keys.by_row:
            block = self.repeats.without_repeats(filled, items if filled is given else filled["item"])
        if "pinned" in block:
            self.repeats.refuse_shared_pins(block)
        columns = {name: block[name] for name in _ROLES if name in block}
        columns["item"] = items if block is given else block["item"]
        lengths = _lengths(block)
        same_user = block.users[1:] == block.users[:-1]

        keys = [
            -columns[name] if name == "score" else columns[name]
            for name in ("rank", "score")
            if name in columns
        ]
        keys += [] if self.tie_order is None else [self.tie_order[columns["item"]]]
        order = _order_within_lists(block.users, lengths, keys) if _are_unsorted(keys, same_user) else None
        if order is not None:
            columns = {name: values[order] for name, values in columns.items()}
        ranks, scores = columns.get("rank"), _as_float64(columns.get("score"))
        lists = Ranked(
            offsets_of(lengths),
            self.numbers.take(columns["item"]),
            scores,
            weights=_as_float64(columns.get("weight")),
            pins=columns.get("pinned"),
            clicks=columns.get("click"),
            revenue=columns.get("revenue"),
            changed=columns.get("changed"),
        )
        disagree = (
            ranks is not None and scores is not None and bool((same_user & (scores[1:] > scores[:-1])).any())
        )
        odd, starts = (0, 0), (0.0, 0.0, 0.0) if ranks is None or first_rank else _starts(lists, ranks)
        if ranks is not None and self.schema.keys.by_row:
            lists = replace(lists, positions=np.clip(ranks - np.int64(first_rank), 0, MAX_K).astype(np.int32))
        elif ranks is not None and not _are_consecutive(ranks, first_rank, lists, same_user):
            self.repeats.refuse_restarts(block, order, same_user & (ranks[1:] == ranks[:-1]))
            ranks, are_positions = ranks.astype(np.float64) - first_rank, self.schema.ranks_are_positions
            odd = count_odd_lists(lists, ranks, are_positions)
            lists = with_positions(lists, ranks, are_positions)

        with_rows = int(np.count_nonzero(lengths if block is given else _lengths(given)))
        empty = with_rows - int(np.count_nonzero(lengths))
        left_out = len(given) - len(filled), len(filled) - len(block)
        return lists, OrderCounts(
            with_rows, empty, *left_out, disagree, int((lengths > 1).sum()), *odd, *starts
        )


def refuse_odd_lists(table: ReadTable[ListSchema, Any], value: str, counts: OrderCounts) -> None:
    """The checks that take the `counts` of all the lists of one compared value."""
    _refuse_if_not_ranks(table.schema, counts)
    _refuse_mixed_starts(table.schema, counts, table.total.firsts.get(("from zero", value), ""))
    if counts.users == counts.empty_lists:
        raise InputError(f"{table.name} has nothing but padding for {quoted(value)}.")


def _refuse_mixed_starts(schema: ListSchema, counts: OrderCounts, first_zero: str) -> None:
    """Stop if some lists count ranks from 0 and others from 1.

    Lost rows would remove rank 1 as often as rank 0, so only an excess of lists without rank 0 counts.
    """
    log, late, expected = schema.purpose.log, counts.from_one, counts.skipping
    if (
        log is None
        or not (late and counts.from_zero)
        or late < expected + min(expected, _DEVIATIONS * expected**0.5)
    ):
        return
    are_stray, by_row = _LISTS_PER_STRAY * counts.from_zero < late, schema.keys.by_row
    if log.rank_gaps == "close" or (log.rank_gaps and not are_stray):
        return
    above_zero = where.hint(schema.options, schema.numbers["rank"], "> 0")
    remedy = f"If the rows at 0 are stray, give {above_zero}."
    if not are_stray:
        close = "" if by_row else f"{option('rank_gaps', 'close')} starts each list at its first row, and "
        remedy = (
            f"If sources count differently, {close}{option('compare', 'COLUMN')} measures each source "
            "alone. If all count from 0, and the top slot is often not logged, give "
            f"{option('rank_gaps', 'keep')}."
        )
    raise InputError(
        f"{first_zero}Ranks count from 0 or from 1, and the rows disagree: "
        f"{count(round(counts.from_zero), 'impression' if by_row else 'list')} at 0, against {late:,.0f} "
        f"at 1. {remedy}"
    )


def _refuse_if_not_ranks(schema: ListSchema, counts: OrderCounts) -> None:
    """Stop if the ranks do not count up within most lists of the whole table."""
    if counts.disagreements:
        odd = counts.uneven
        problem = "does not count up within the lists, and it disagrees with the scores"
    else:
        odd, problem = counts.doubled, "has every rank more than once in a list, as if lists were mixed"
    if 2 * odd > counts.longer and schema.columns.chosen("rank") is None:
        table = schema.source
        raise InputError(
            f"{table.name}: {table.called(schema.numbers['rank'])} {problem}. If it does give "
            f"their order, name it with {option('column', 'rank=NAME')}. If not, give "
            f"{option('column', 'rank=none')}, and keep one list for each user."
        )


def _starts(lists: Ranked, ranks: Floats) -> tuple[float, float, float]:
    """The `from_zero`, `from_one` and `skipping` of `OrderCounts`."""
    tops, lengths = lists.offsets[:-1][lists.lengths > 0], lists.lengths[lists.lengths > 0]
    weights = np.ones(len(tops)) if lists.weights is None else lists.weights[tops]
    at_zero, lack_one = ranks[tops] == 0, (lengths == 1) | (ranks.take(tops + 1, mode="clip") > 1)
    return weights[at_zero].sum(), weights[ranks[tops] == 1].sum(), weights[at_zero & lack_one].sum()


def _as_float64(values: Floats | None) -> Floats | None:
    return None if values is None else values.astype(np.float64, copy=False)


def _lengths(block: Block) -> Ints:
    if 2 * block.n_users > len(block):
        return np.bincount(block.users, minlength=block.n_users)
    return np.diff(np.searchsorted(block.users, np.arange(block.n_users + 1, dtype=block.users.dtype)))


def _are_consecutive(ranks: Floats, first: int, lists: Ranked, same_user: Bools) -> bool:
    tops = ranks[lists.offsets[:-1][lists.lengths > 0]]
    return bool((tops == first).all() and ((np.diff(ranks) == 1) | ~same_user).all())


def _are_unsorted(keys: Sequence[Floats], undecided: Bools) -> bool:
    """Whether two neighbouring rows of one list stand against the order of these keys."""
    for key in keys:
        if (undecided & (key[1:] < key[:-1])).any():
            return True
        undecided = undecided & (key[1:] == key[:-1])
    return False


def _order_within_lists(users: Ints, lengths: Ints, keys: Sequence[Floats]) -> Ints:
    """Sorting the rows of a padded matrix is several times faster, and one key is mostly enough."""
    lengths = lengths[lengths > 0]
    if len(lengths) * lengths.max() <= 4 * len(users):
        filled = np.arange(lengths.max()) < lengths[:, None]
        matrix = np.full(filled.shape, np.inf)
        matrix[filled] = keys[0]
        order = (np.argsort(matrix, axis=1, kind="stable") + offsets_of(lengths)[:-1, None])[filled]
        if len(keys) == 1 or not _are_unsorted([key[order] for key in keys], users[1:] == users[:-1]):
            return order
    return np.lexsort([*reversed(keys), users])


def with_positions(lists: Ranked, ranks: Floats, are_positions: bool) -> Ranked:
    """Add positions to the lists if their 0-based `ranks` have gaps. Ties take successive positions."""
    places, users = lists.slot_positions(), lists.slot_users()
    skipped, (starts, sizes) = ranks - places, _ties(lists, ranks)
    # A tie may bear its mean or its last rank, as in 2, 2, 2, 4. That is no gap.
    after_gaps = starts[skipped[starts if are_positions else starts + sizes - 1] >= 1]
    if not len(after_gaps):
        return lists
    skipped *= np.isin(users, users[after_gaps])
    # Nothing past the largest k is measured, and the cap keeps each user's running maximum to itself.
    shifts = np.clip(skipped, 0, MAX_K).astype(np.int64) + users * np.int64(MAX_K + 1)
    positions = places + np.maximum.accumulate(shifts) % (MAX_K + 1)
    return replace(lists, positions=positions.astype(np.int32), gaps_unclear=not are_positions)


def count_odd_lists(lists: Ranked, ranks: Floats, are_positions: bool) -> tuple[int, int]:
    """How many lists have a tie or start late, and how many unscored ones have every rank twice or more."""
    (_, sizes), several = _ties(lists, ranks), lists.lengths > 1
    tops, bottoms = ranks[lists.offsets[:-1][several]], ranks[lists.offsets[1:][several] - 1]
    tied = lists.user_sums(np.repeat(sizes > 1, sizes).astype(np.float64))[several]
    uneven = (tied > 0) | ((tops > 0) & (not are_positions))
    doubled = (tied == lists.lengths[several]) & (tops < bottoms) & (lists.scores is None)
    return int(uneven.sum()), int(doubled.sum())


def _ties(lists: Ranked, ranks: Floats) -> tuple[Ints, Ints]:
    """Where each run of equal ranks starts, and its length."""
    starts = np.flatnonzero((np.diff(ranks, prepend=-1) != 0) | (lists.slot_positions() == 0))
    return starts, np.diff(starts, append=len(ranks))


@dataclass(frozen=True, eq=False)
class OrderedLists:
    """Lists in the run's numbers, with their `list_facts`."""

    lists: Ranked
    counts: OrderCounts
    facts: Mapping[str, NDArray[Any]]


class _Builder:
    def __init__(self, storage: Storage) -> None:
        self._storage, self._lists, self._counts = storage, RankedBuilder(storage), OrderCounts()
        self._facts: dict[str, ArrayBuilder] = {}

    def append(self, block: OrderedLists) -> None:
        self._lists.append(block.lists)
        self._counts += block.counts
        for name, values in block.facts.items():
            self._facts.setdefault(name, ArrayBuilder(values.dtype, self._storage)).append(values)

    def finished(self) -> OrderedLists:
        facts = {name: builder.array() for name, builder in self._facts.items()}
        return OrderedLists(self._lists.ranked(), self._counts, facts)


def compared_values(table: ReadTable[ListSchema, Any]) -> list[str]:
    """Without a column to compare, the one value is empty."""
    values: list[str] = table.stored.ids("compare").distinct.to_list() if table.schema.compare else [""]
    if len(values) > MAX_COMPARED:
        raise OptionError(
            f"{option('compare')} names a column with {len(values):,} values, such as {sample(values, 3)}, "
            f"and the limit is {MAX_COMPARED}. If each value is one request, give "
            f"{option('column', 'request=NAME')} instead."
        )
    return values


def read_ordered_lists(
    table: ReadTable[ListSchema, StoredTable],
    values: Sequence[str],
    run: Run,
    storage: Storage,
    progress: Progress,
) -> dict[str, OrderedLists]:
    """The lists of each of the compared `values`, for which these rows need not have any."""
    schema, items, total = table.schema, table.stored.ids("item").distinct, table.total
    codes = positions(id_series(values), table.stored.ids("compare").distinct).tolist()
    orderer = ListOrderer(
        schema,
        RepeatChecker(schema, run.users, items),
        positions(items, id_series(run.catalog.items)),
        items.rank(descending=True).to_numpy() if schema.is_trec else None,
    )
    joined = schema.clicks.shares(total) if schema.clicks else {}

    def of_value(block: Block, value: str) -> OrderedLists:
        facts = list_facts(block := split_into_lists(block, schema), schema)
        lists, counts = orderer.lists(block, schema.first_rank(total, value))
        lists = schema.outcomes.finished(lists, total, joined, table.name)
        return OrderedLists(lists if total.sums["pins"] else replace(lists, pins=None), counts, facts)

    def ordered(block: Block) -> list[OrderedLists]:
        of_rows = block["compare"] if schema.compare else None
        return [
            of_value(block if of_rows is None else block.take(of_rows == code), value)
            for code, value in zip(codes, values, strict=True)
        ]

    builders = [_Builder(storage) for _ in values]
    for done, results in enumerate(table.stored.map_blocks(ordered), 1):
        for builder, result in zip(builders, results, strict=True):
            builder.append(result)
        progress(Update("Ordering the lists", done))
    return {value: builder.finished() for value, builder in zip(values, builders, strict=True)}
