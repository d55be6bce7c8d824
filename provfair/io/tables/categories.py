"""Finds unused columns with few values, such as an event type, which may mean that only some rows count.

Such a column stops the command, unless it has one value for each user or item, or an option names it.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from provfair.core.text import count, first_few, quoted
from provfair.io.tables import where
from provfair.io.tables.cells import are_times
from provfair.io.tables.columns import Columns
from provfair.io.tables.names import Match, describes_owner, is_feedback_flag, names_events
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Evidence, Table

MOST_VALUES = 12
_MOST_EVENTS = 200  # An analytics export has dozens of kinds of event.
_ROWS_TRIED_FIRST = 2_000
_NUMBER, _ZERO = re.compile(r"-?[\d.]+|true|false|yes|no"), re.compile(r"-.*|0\.?0*|false|no")
_CLICK = [spelled(word) for word in ("click", "clicked") for spelled in (str.lower, str.title, str.upper)]
_BY_CHANCE = 0.1
"""A column belongs to the users, or items, if their rows would agree on it this seldom by chance."""


@dataclass(frozen=True)
class Unexplained:
    """The columns that nothing explains, the likeliest first, and how many rows have each value."""

    values: Mapping[str, Mapping[str | None, int]]

    @property
    def column(self) -> str:
        return next(iter(self.values))

    def described(self, table: Table) -> str:
        """Lists every column, because the option that ignores one of them ignores them all."""
        sentences = []
        for name, counts in self.values.items():
            rows = sorted(counts.items(), key=lambda row: (-row[1], str(row[0])))
            texts = (
                f"{'empty' if value is None else quoted(value)} in {count(n, 'row')}" for value, n in rows
            )
            sentences.append(f"{table.called(name)} is {first_few(texts, MOST_VALUES)}.")
        return f"{table.name}: {' '.join(sentences)}"

    def hint(self, options: TableOptions) -> str:
        """The option that keeps the rows of some values. Which ones is for the user to say."""
        test = "IN ('VALUE', …)" if len(self.values[self.column]) > 2 else where.ONE_VALUE
        return where.hint(options, self.column, test) + (", or the like" if len(self.values) > 1 else "")

    @property
    def flag(self) -> str | None:
        """The first column of numbers in which some rows are 0 or false, and so would not count."""
        for name, counts in self.values.items():
            texts = [value.lower() for value in counts if value is not None]
            if all(map(_NUMBER.fullmatch, texts)) and any(map(_ZERO.fullmatch, texts)):
                return name
        return None


@dataclass(frozen=True)
class Categories:
    """The `suspects` among a table's columns, and the columns of the ids that they may belong to.

    A column among those `watched` is in doubt only if some of its rows, and not all, say `click`.
    """

    suspects: Sequence[str] = ()
    owners: Sequence[str] = ()
    watched: Sequence[str] = ()

    @classmethod
    def of(cls, columns: Columns, unused: Sequence[str], watched: Sequence[str] = ()) -> Self:
        """A column that has too many values in the head has too many in the whole table."""
        head = columns.table

        def has_few(name: str) -> bool:
            cells = head.cells[name]
            is_plain = not (name in head.tested or cells.dtype.is_nested() or are_times(head, name))
            return is_plain and cells.head(_ROWS_TRIED_FIRST).n_unique() <= _most_values(name)

        # Once `--where` has chosen an event type, only other columns that surely hold events are suspects.
        is_chosen = Match.EXACT in map(names_events, head.tested)
        suspects = [
            name for name in unused if has_few(name) and (not is_chosen or _event_match(name) is Match.EXACT)
        ]
        watched = [name for name in watched if name not in suspects and has_few(name)]
        return cls(sorted(suspects, key=_event_match, reverse=True), columns.owners, watched)

    def gather(self, table: Table, evidence: Evidence) -> None:
        ids = {owner: table.texts(owner).hash() for owner in self.owners} if self.suspects else {}
        for name in (*self.suspects, *self.watched):
            cells = table.cells[name]
            values = (cells if cells.dtype == pl.String else table.texts(name)).alias("value")
            if name in self.watched:
                values = values.filter(values.is_in(_CLICK))
            counts = values.value_counts().head(_most_values(name) + 1)
            evidence.keep(("values", name), counts.select("value"))
            evidence.sums.update({("rows", name, value): n_rows for value, n_rows in counts.iter_rows()})
            for owner, hashes in ids.items() if name in self.suspects else ():
                pairs = pl.DataFrame({"id": hashes, "value": values.hash()})
                if _varies(pairs.head(_ROWS_TRIED_FIRST).unique()) or _varies(pairs := pairs.unique()):
                    evidence.sums["varies", name, owner] += 1
                else:
                    evidence.keep(("pairs", name, owner), pairs)

    def unexplained(self, total: Evidence) -> Unexplained | None:
        found = {}
        for name in (*self.suspects, *self.watched):
            values = {
                value: total.sums["rows", name, value] for (value,) in total.rows(("values", name)).rows()
            }
            counts = list(values.values())
            # A few rows that all differ have ids or measurements.
            is_category = len(values) == 2 or sum(counts) > len(values) or _event_match(name)
            if name in self.watched:
                is_doubtful = 0 < sum(counts) < total.sums["rows"]
            elif is_doubtful := bool(is_category) and 2 <= len(values) <= _most_values(name):
                owners = () if is_feedback_flag(name) else self.owners  # A click is never a property.
                is_doubtful = not any(_belongs(name, owner, counts, total) for owner in owners)
            if is_doubtful:
                found[name] = values
        return Unexplained(found) if found else None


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
    """Whether a column is a property of the `owner`. With one row for each id, only its name can tell."""
    if total.sums["varies", name, owner] or _varies(pairs := total.rows(("pairs", name, owner))):
        return False
    return describes_owner(name) or _is_no_accident(counts, len(pairs))


def _varies(pairs: pl.DataFrame) -> bool:
    return pairs["id"].n_unique() < len(pairs)


def _is_no_accident(counts: Sequence[int], n_ids: int) -> bool:
    """Whether each id's later rows would seldom all agree with its first, given how common each value is."""
    n_rows = max(sum(counts), 1)
    return bool((sum(n * n for n in counts) / n_rows**2) ** (n_rows - n_ids) < _BY_CHANCE)


def _event_match(name: str) -> Match:
    return Match.EXACT if is_feedback_flag(name) else names_events(name)


def _most_values(name: str) -> int:
    return _MOST_EVENTS if names_events(name) is Match.EXACT else MOST_VALUES
