"""An unused column with a few values may say which rows count, so it stops the command until it is explained.

The data explain it if it has one value for each user, or for each item. An option explains it by naming it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from provfair.core.text import count, first_few, quoted
from provfair.io.tables.cells import are_times
from provfair.io.tables.names import describes_owner, is_feedback_flag, names_events
from provfair.io.tables.table import Evidence, Table

MOST_VALUES = 12
_MOST_EVENTS = 200  # An analytics export has dozens of kinds of event.
_BY_CHANCE = 0.1
"""A column belongs to the users, or items, if their rows would agree on it this seldom by chance."""


@dataclass(frozen=True)
class Category:
    """An unexplained column, with the number of rows that have each value."""

    column: str
    values: Mapping[str | None, int]

    @property
    def test(self) -> str:
        """The form of a SQL test for some of the values. Which ones is for the user to say."""
        return "IN ('VALUE', …)" if len(self.values) > 2 else "= 'VALUE'"

    def described(self, table: Table) -> str:
        values = sorted(self.values, key=lambda value: (-self.values[value], str(value)))
        texts = (f"{'empty' if v is None else quoted(v)} in {count(self.values[v], 'row')}" for v in values)
        return f"{table.name}: {table.called(self.column)} is {first_few(texts, MOST_VALUES)}."


@dataclass(frozen=True)
class Categories:
    """The `suspects` among a table's columns, and the columns of the ids that they may belong to."""

    suspects: Sequence[str] = ()
    owners: Sequence[str] = ()

    @classmethod
    def of(cls, head: Table, unused: Sequence[str], owners: Sequence[str]) -> "Categories":
        """A column that has too many values in the head has too many in the whole table."""
        untested = (name for name in unused if name not in head.tested)
        plain = (
            name for name in untested if not (head.cells[name].dtype.is_nested() or are_times(head, name))
        )
        few = [name for name in plain if head.texts(name).n_unique() <= _most_values(name)]
        return cls(sorted(few, key=lambda name: not _names_kinds(name)), owners)

    def gather(self, table: Table, evidence: Evidence) -> None:
        ids = {owner: table.texts(owner).hash() for owner in self.owners} if self.suspects else {}
        for name in self.suspects:
            values = table.texts(name).alias("value")
            counts = values.value_counts().head(_most_values(name) + 1)
            evidence.keep(("values", name), counts.select("value"))
            evidence.sums.update({("rows", name, value): n_rows for value, n_rows in counts.iter_rows()})
            for owner, hashes in ids.items() if len(counts) <= _most_values(name) else ():
                pairs = pl.DataFrame({"id": hashes, "value": values.hash()}).unique()
                if pairs["id"].n_unique() < len(pairs):
                    evidence.sums["varies", name, owner] += 1
                else:
                    evidence.keep(("pairs", name, owner), pairs)

    def unexplained(self, total: Evidence) -> Category | None:
        for name in self.suspects:
            found = total.rows(("values", name)).rows()
            values = {value: total.sums["rows", name, value] for (value,) in found}
            is_category = len(values) == 2 or max(values.values(), default=0) > 1 or _names_kinds(name)
            if not (is_category and 2 <= len(values) <= _most_values(name)):
                continue
            owners = () if is_feedback_flag(name) else self.owners  # A click is never a property.
            if not any(_belongs(name, owner, list(values.values()), total) for owner in owners):
                return Category(name, values)
        return None


def is_no_accident(counts: Sequence[int], repeats: int) -> bool:
    """Whether so many rows would seldom agree with an earlier one by chance, given how common each value is.

    >>> is_no_accident([4, 2], 1), is_no_accident([3, 3], 4), is_no_accident([999, 1], 500)
    (False, True, False)
    """
    return bool((sum(n * n for n in counts) / sum(counts) ** 2) ** repeats < _BY_CHANCE)


def _belongs(name: str, owner: str, counts: Sequence[int], total: Evidence) -> bool:
    """Where each user has one row, any column has one value for each, and only its name can tell."""
    if (
        total.sums["varies", name, owner]
        or (pairs := total.rows(("pairs", name, owner)))["id"].is_duplicated().any()
    ):
        return False
    return describes_owner(name) or is_no_accident(counts, sum(counts) - len(pairs))


def _names_kinds(name: str) -> bool:
    return names_events(name) or is_feedback_flag(name)


def _most_values(name: str) -> int:
    return _MOST_EVENTS if names_events(name) else MOST_VALUES
