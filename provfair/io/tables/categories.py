"""An unused column with a few values may say which rows count, so it stops the command until it is explained.

The data explain it if it has one value for each user, or for each item. An option explains it by naming it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from provfair.core.text import count, first_few, quoted
from provfair.io.tables import where
from provfair.io.tables.cells import are_times
from provfair.io.tables.names import describes_owner, is_feedback_flag, names_events
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Evidence, Table

MOST_VALUES = 12
_MOST_EVENTS = 200  # An analytics export has dozens of kinds of event.
_ROWS_TRIED_FIRST = 2_000
_BY_CHANCE = 0.1
"""A column belongs to the users, or items, if their rows would agree on it this seldom by chance."""


@dataclass(frozen=True)
class Category:
    """An unexplained column, with the number of rows that have each value."""

    column: str
    values: Mapping[str | None, int]

    def described(self, table: Table) -> str:
        values = sorted(self.values, key=lambda value: (-self.values[value], str(value)))
        texts = (f"{'empty' if v is None else quoted(v)} in {count(self.values[v], 'row')}" for v in values)
        return f"{table.name}: {table.called(self.column)} is {first_few(texts, MOST_VALUES)}."

    def hint(self, options: TableOptions) -> str:
        """The option that keeps the rows of some values. Which ones is for the user to say."""
        return where.hint(
            options, self.column, "IN ('VALUE', …)" if len(self.values) > 2 else where.ONE_VALUE
        )


@dataclass(frozen=True)
class Categories:
    """The `suspects` among a table's columns, and the columns of the ids that they may belong to."""

    suspects: Sequence[str] = ()
    owners: Sequence[str] = ()

    @classmethod
    def of(cls, head: Table, unused: Sequence[str], owners: Sequence[str]) -> Self:
        """A column that has too many values in the head has too many in the whole table."""
        plain = (name for name in unused if not (head.cells[name].dtype.is_nested() or are_times(head, name)))
        few = [name for name in plain if head.cells[name].n_unique() <= _most_values(name)]
        return cls(
            sorted((name for name in few if name not in head.tested), key=_names_kinds, reverse=True), owners
        )

    def gather(self, table: Table, evidence: Evidence) -> None:
        ids = {owner: table.texts(owner).hash() for owner in self.owners} if self.suspects else {}
        for name in self.suspects:
            values = table.texts(name).alias("value")
            counts = values.value_counts().head(_most_values(name) + 1)
            evidence.keep(("values", name), counts.select("value"))
            evidence.sums.update({("rows", name, value): n_rows for value, n_rows in counts.iter_rows()})
            for owner, hashes in ids.items():
                pairs = pl.DataFrame({"id": hashes, "value": values.hash()})
                if _varies(pairs.head(_ROWS_TRIED_FIRST).unique()) or _varies(pairs := pairs.unique()):
                    evidence.sums["varies", name, owner] += 1
                else:
                    evidence.keep(("pairs", name, owner), pairs)

    def unexplained(self, total: Evidence) -> Category | None:
        for name in self.suspects:
            values = {
                value: total.sums["rows", name, value] for (value,) in total.rows(("values", name)).rows()
            }
            # A few rows that all differ have ids or measurements.
            is_category = len(values) == 2 or sum(values.values()) > len(values)
            if not (2 <= len(values) <= _most_values(name) and (is_category or _names_kinds(name))):
                continue
            owners = () if is_feedback_flag(name) else self.owners  # A click is never a property.
            if not any(_belongs(name, owner, list(values.values()), total) for owner in owners):
                return Category(name, values)
        return None


def is_property(rows: pl.DataFrame, name: str, *owners: str) -> bool:
    """Whether these rows show that a column has one value for each id in one of the other columns.

    >>> rows = pl.DataFrame({"user": [1, 1, 1, 2, 2, 2], "item": [1, 2, 3, 2, 4, 5], "x": list("aaabbb")})
    >>> is_property(rows, "x", "user"), is_property(rows, "x", "item"), is_property(rows[2:5], "x", "user")
    (True, False, False)
    """
    counts = rows[name].unique_counts().to_list()
    n_ids = (
        rows[owner].n_unique() for owner in owners if rows.n_unique([owner, name]) == rows[owner].n_unique()
    )
    return any(_is_no_accident(counts, n) for n in n_ids)


def _belongs(name: str, owner: str, counts: Sequence[int], total: Evidence) -> bool:
    """Where each user has one row, any column has one value for each, and only its name can tell."""
    if total.sums["varies", name, owner] or _varies(pairs := total.rows(("pairs", name, owner))):
        return False
    return describes_owner(name) or _is_no_accident(counts, len(pairs))


def _varies(pairs: pl.DataFrame) -> bool:
    return pairs["id"].n_unique() < len(pairs)


def _is_no_accident(counts: Sequence[int], n_ids: int) -> bool:
    """Whether each id's later rows would seldom all agree with its first, given how common each value is."""
    n_rows = max(sum(counts), 1)
    return bool((sum(n * n for n in counts) / n_rows**2) ** (n_rows - n_ids) < _BY_CHANCE)


def _names_kinds(name: str) -> bool:
    return names_events(name) or is_feedback_flag(name)


def _most_values(name: str) -> int:
    return _MOST_EVENTS if names_events(name) else MOST_VALUES
