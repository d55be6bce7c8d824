"""The second pass: one shard's rows of every table to numbered users, ordered lists and distinct pairs."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from provfair.data.arrays import Ints
from provfair.data.interactions import NO_INTERACTIONS, Interactions
from provfair.io.ids.codes import Ids, pair_keys
from provfair.io.ids.match import Sizes
from provfair.io.interactions.read import earliest_rows
from provfair.io.lists.ordering import Ordering, Slots, ordered_lists
from provfair.io.lists.rows import ListRows, Ranks
from provfair.io.tables.columns import TableReport
from provfair.io.tables.table import Table
from provfair.parts.run import StoredLists, StoredPairs
from provfair.parts.scatter import LINE, OTHER
from provfair.parts.spill import Span, gathered
from provfair.parts.workers import Scratch

TRAIN, TEST = "train", "test"
TableKey = str | int
"""One of the two splits, or a table of lists by its place among those."""

_LINE_BITS = 48
_UNMATCHED_KEPT = 2_000


@dataclass(frozen=True, eq=False)
class Overlap:
    """The users that a table of lists shares with a split, and the first few of each that it does not."""

    sizes: Sizes
    own: pl.DataFrame
    other: pl.DataFrame

    def __add__(self, more: "Overlap") -> "Overlap":
        def earliest(*samples: pl.DataFrame) -> pl.DataFrame:
            return pl.concat(samples).sort(LINE).head(_UNMATCHED_KEPT)

        sizes = Sizes(*(ours + theirs for ours, theirs in zip(self.sizes, more.sizes, strict=True)))
        return Overlap(sizes, earliest(self.own, more.own), earliest(self.other, more.other))


@dataclass(frozen=True, eq=False)
class Findings:
    """What the summary and the checks need to know of a shard. Shards add up."""

    item_counts: Ints
    training_users: int
    leaked: int
    pairs: dict[TableKey, int]
    orderings: dict[TableKey, Ordering]
    overlaps: dict[tuple[TableKey, TableKey], Overlap]

    def __add__(self, other: "Findings") -> "Findings":
        def added(ours: Any, theirs: Any) -> Any:
            return {key: ours[key] + theirs[key] for key in ours} if isinstance(ours, dict) else ours + theirs

        return Findings(*map(added, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Gathered:
    """A shard's files. `firsts` say where each user first appears, rising through the tables."""

    ids: Path
    firsts: Path
    lists: dict[TableKey, StoredLists]
    train: StoredPairs
    test: StoredPairs


@dataclass(frozen=True, eq=False)
class _Rows:
    """One table's rows in a shard: each one's user among the shard's, and each user's first line."""

    frame: pl.DataFrame
    users: Ints
    distinct: Ints
    first_lines: Ints


@dataclass(frozen=True, eq=False)
class Gatherer:
    """What a worker needs to gather a shard: each table without cells, and the items that number its own."""

    tables: dict[TableKey, Table]
    items: dict[TableKey, pl.Series]
    ranks: dict[TableKey, Ranks | None]
    scratch: Scratch

    def __call__(self, spans: dict[TableKey, list[Span]]) -> tuple[Gathered, Findings]:
        """`spans` come in the order in which their tables number the users."""
        frames = {role: gathered(own) for role, own in spans.items()}
        ids, rows = _numbered_users(frames)
        firsts = np.empty(len(ids), np.int64)
        for place, own in reversed(list(enumerate(rows.values()))):
            firsts[own.distinct] = place << _LINE_BITS | own.first_lines

        splits = {role: self._distinct_pairs(role, rows[role]) for role in (TRAIN, TEST) if role in rows}
        train, test = splits.get(TRAIN, NO_INTERACTIONS), splits.get(TEST, NO_INTERACTIONS)
        leaked = pl.Series(pair_keys(test)).is_in(pl.Series(pair_keys(train)).implode()).to_numpy()
        lists = {role: self._lists(role, own, len(ids)) for role, own in rows.items() if role not in splits}
        findings = Findings(
            item_counts=train.item_counts(len(self.items.get(TRAIN, ()))),
            training_users=len(rows[TRAIN].distinct) if TRAIN in rows else 0,
            leaked=int(leaked.sum()),
            pairs={role: len(pairs) for role, pairs in splits.items()},
            orderings={role: ordering for role, (_, ordering) in lists.items()},
            overlaps={
                (own, split): _overlap(ids, rows[own], rows[split]) for own in lists for split in splits
            },
        )
        store = self.scratch.store
        ids.to_frame().write_ipc(path := self.scratch.new_file(), compression="lz4")
        stored = Gathered(
            ids=path,
            firsts=store(firsts),
            lists={role: files for role, (files, _) in lists.items()},
            train=(store(train.users), store(train.items), store(train.judged)),
            test=(store(test.users[~leaked]), store(test.items[~leaked]), store(test.judged)),
        )
        return stored, findings

    def _distinct_pairs(self, role: TableKey, rows: _Rows) -> Interactions:
        judged = rows.frame["item"].is_null().to_numpy()
        items = Ids.of(rows.frame["item"].drop_nulls()).numbered(self.items[role])
        pairs = Interactions(rows.users[~judged], items)
        kept = earliest_rows(pair_keys(pairs), np.arange(len(pairs)))
        return Interactions(pairs.users[kept], pairs.items[kept], rows.users[judged])

    def _lists(self, role: TableKey, rows: _Rows, n_users: int) -> tuple[StoredLists, Ordering]:
        frame = rows.frame
        others = {name.removeprefix(OTHER): frame[name] for name in frame.columns if name.startswith(OTHER)}
        table = replace(self.tables[role], cells=pl.DataFrame(others), lines=frame[LINE])
        filled = np.flatnonzero(frame["item"].is_not_null().to_numpy())
        pairs = Interactions(
            rows.users[filled], Ids.of(frame["item"].drop_nulls()).numbered(self.items[role])
        )
        slots = Slots(ListRows(table, frame, list(others), TableReport(()), self.ranks[role]), filled, pairs)
        lists, ordering = ordered_lists(slots, rows.users, n_users)
        return StoredLists.of(lists, self.scratch), ordering


def _numbered_users(frames: dict[TableKey, pl.DataFrame]) -> tuple[pl.Series, dict[TableKey, _Rows]]:
    """The users in order of first appearance, and each table's rows with their numbers."""
    columns = [Ids.of(frame["user"]) for frame in frames.values()]
    everyone = Ids.of(pl.concat([column.distinct for column in columns]))
    rows, start = {}, 0
    for (role, frame), column in zip(frames.items(), columns, strict=True):
        distinct = everyone.codes[start : (start := start + len(column.distinct))]
        first_rows = np.flatnonzero(np.diff(np.maximum.accumulate(column.codes), prepend=-1))
        first_lines = frame[LINE].to_numpy()[first_rows].astype(np.int64)
        rows[role] = _Rows(frame, distinct[column.codes], distinct, first_lines)
    return everyone.distinct, rows


def _overlap(ids: pl.Series, own: _Rows, other: _Rows) -> Overlap:
    def unmatched(rows: _Rows, among: _Rows) -> tuple[int, pl.DataFrame]:
        places = np.flatnonzero(np.isin(rows.distinct, among.distinct, invert=True))
        first = places[:_UNMATCHED_KEPT]
        return len(places), pl.DataFrame(
            {"id": ids.gather(rows.distinct[first]), LINE: rows.first_lines[first]}
        )

    (missing, only_own), (_, only_other) = unmatched(own, other), unmatched(other, own)
    sizes = Sizes(len(own.distinct) - missing, len(own.distinct), len(other.distinct))
    return Overlap(sizes, only_own, only_other)
