"""Which column has which role, and whether an unused one may say which rows count.

An unused column with a few values stops the command, unless it has one value for each user or item, or an
option names it.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Self, cast, get_args

import polars as pl

from provfair.core.errors import InputError, OptionError
from provfair.core.options import each
from provfair.core.spelling import option
from provfair.core.text import count, first_few, quoted, sample, suggestion
from provfair.io.tables import where
from provfair.io.tables.cells import are_times
from provfair.io.tables.names import (
    Match,
    Role,
    best_matches,
    describes_owner,
    find_column,
    has_role,
    is_feedback_flag,
    is_row_numbers,
    name_key,
    name_match,
    names_events,
    without_ids,
)
from provfair.io.tables.options import TABLE_NAMES, Kind, TableOptions
from provfair.io.tables.table import RECIPES, Evidence, Table
from provfair.io.tables.where import conditions_of

ROLES: Mapping[Kind, tuple[Role, ...]] = {
    "interactions": ("user", "item", "rating", "time"),
    "lists": (
        *("user", "item", "score", "rank", "distance", "weight", "request", "time"),
        *("click", "revenue", "price", "changed", "pinned"),
    ),
    "providers": ("item", "provider"),
    "attributes": ("provider",),
    "traffic": ("user", "weight"),
    "exclude": ("item",),
    "clicks": ("user", "item", "request", "click", "revenue", "price"),
    "targets": (),
    "eligible": ("item",),
}
_NO_COLUMN = "none"
_COLUMNS_SHOWN = 12
_ROWS_KEPT = 100
_LINE_WIDTH = 70  # what is left of 80 columns after the command's name

MOST_VALUES = 12
_MOST_EVENTS = 200  # An analytics export has dozens of kinds of event.
_ROWS_TRIED_FIRST = 2_000
_NUMBER, _ZERO = re.compile(r"-?[\d.]+|true|false|yes|no"), re.compile(r"-.*|0\.?0*|false|no")
_CLICK = [spelled(word) for word in ("click", "clicked") for spelled in (str.lower, str.title, str.upper)]
_BY_CHANCE = 0.1
"""A column belongs to the users, or items, if their rows would agree on it this seldom by chance."""


@dataclass(frozen=True)
class Choice:
    """One `--column [TABLE.]ROLE=NAME`. It holds for every such table that has the column."""

    kind: str
    role: Role
    name: str


@dataclass(frozen=True)
class FileLine:
    """The one line that a command prints for a file. `columns` are those that were used."""

    name: str
    rows: int
    columns: Sequence[str]
    left_out: int = 0
    remarks: Sequence[str] = ()

    def saying(self, left_out: int, *remarks: str) -> "FileLine":
        return replace(self, left_out=self.left_out + left_out, remarks=(*self.remarks, *remarks))

    def __str__(self) -> str:
        """The line, with as many column names as fit its width.

        >>> print(FileLine("data/ratings.csv", 1200, ["user", "movie"]).saying(3))
        ratings.csv: 1,200 rows (user, movie), 3 left out.
        """
        start = f"{PurePath(self.name).name}: {count(self.rows, 'row')}"
        remarks = [f"{self.left_out:,} left out", *self.remarks] if self.left_out else self.remarks
        end = "".join(f", {remark}" for remark in remarks) + "."
        for most in range(min(len(self.columns), _LINE_WIDTH), 0, -1):
            if len(line := f"{start} ({first_few(self.columns, most)}){end}") <= _LINE_WIDTH:
                return line
        return start + end


@dataclass(frozen=True)
class TableReport:
    """How a table was read: for the summary, for the notes, and to catch a mistyped option."""

    name: str
    scopes: tuple[str, ...]
    columns: tuple[str, ...]
    roles: Mapping[str, str]
    applied: frozenset[Choice]
    conditions: frozenset[str]
    summary: tuple[str, ...]
    notes: tuple[str, ...]
    brief: FileLine
    id_types: Mapping[str, str] = field(default_factory=dict)
    """The integer type of each role's ids, where the table has types."""


@dataclass
class Columns:
    """The roles of one table's columns, as they are assigned one by one."""

    table: Table
    kind: Kind
    options: TableOptions
    roles: dict[str, str] = field(default_factory=dict)
    """The role of each column that has one."""
    applied: set[Choice] = field(default_factory=set)
    ruled_out: set[str] = field(default_factory=set)
    """Columns whose content contradicts their names. Only `--column` gives them a role."""
    is_reshaped: bool = False

    @property
    def free(self) -> list[str]:
        return [name for name in self.table.columns if name not in self.roles and not is_row_numbers(name)]

    @property
    def scopes(self) -> tuple[str, ...]:
        """The prefixes of the choices that hold for this table."""
        return "", self.kind, *self.options.scope

    @property
    def owners(self) -> list[str]:
        """The user and item columns, of which another column may be a property."""
        return [name for name, role in self.roles.items() if role in ("user", "item")]

    @property
    def reserved(self) -> set[str]:
        return {name for choice in choices_of(self.options) for name in self._columns_of(choice)}

    def chosen(self, role: Role) -> list[str] | None:
        """The columns that `--column` gives this role: empty for `none`, and None if it is not given."""
        for choice in reversed(choices_of(self.options)):
            if choice.role == role and choice.kind in self.scopes:
                found = self._columns_of(choice)
                if found or choice.name.lower() == _NO_COLUMN:
                    self.applied.add(choice)
                    return found
        return None

    def candidates(self, role: Role, usual: Iterable[str | None] = ()) -> list[str]:
        """The columns that could have a role. `usual` are those to take when the header names none."""
        if (chosen := self.chosen(role)) is not None:
            return chosen
        taken = self.reserved | self.ruled_out
        free = [name for name in self.free if name not in taken]
        return best_matches(free, role) or [name for name in usual if name in free]

    def named_by(self, option_name: str, name: str) -> str:
        """The column that an option names."""
        if column := find_column(self.table.columns, name):
            return column
        raise OptionError(
            f"{option(option_name)} names {quoted(name)}, which is no column of "
            f"{self.table.name}.{suggestion(name, self.table.columns)} {self.listing()}"
        )

    def _columns_of(self, choice: Choice) -> list[str]:
        """The columns that a choice names. A request may have several, as in `request_id+surface`."""
        is_joined = choice.role == "request" and choice.name not in self.table.columns
        names = choice.name.split("+") if is_joined else [choice.name]
        found = [column for name in names if (column := self._column_of(replace(choice, name=name)))]
        return found if len(found) == len(names) else []

    def _column_of(self, choice: Choice) -> str | None:
        if choice.kind not in self.scopes or choice.role not in ROLES[self.kind]:
            return None
        column = find_column(self.table.columns, choice.name)
        if column or not choice.kind:
            return column
        # A number may be meant for another table, which has no header. So it never overrules a clear name.
        column = {str(place + 1): name for place, name in enumerate(self.table.columns)}.get(choice.name)
        if column and not name_match(column, choice.role) and has_role(column):
            return None
        return column

    def optional(self, role: Role, usual: str | None = None) -> str | None:
        found = self.candidates(role, [usual])
        if len(found) > 1:
            raise InputError(
                f"{self.table.name}: the {role} could be {' or '.join(map(quoted, found))}. Say which with "
                f"{option('column', role + '=NAME')}."
            )
        return self.assign(found[0], role) if found else None

    def required(self, role: Role, usual: str | None = None, otherwise: str = RECIPES) -> str:
        """`otherwise` is the advice for a table that really lacks the column."""
        if column := self.optional(role, usual):
            return column
        if self.table.form == "pandas":
            remedy = (
                f"Name it with {option('column', role + '=NAME')}. If the index holds it, pass "
                f"frame.rename_axis('{role}').reset_index()."
            )
        elif self.table.headed:
            remedy = (
                f"Name it with {option('column', role + '=NAME')}, or give {option('header', 'no')} if the "
                "first row is data."
            )
        else:
            remedy = (
                f"Give its number with {option('column', role + '=NUMBER')}, or check {option('separator')}."
            )
        raise InputError(
            f"{self.table.name} has no column for the {role}. {self.listing()} {remedy} {otherwise}"
        )

    def assign(self, column: str, role: str) -> str:
        if self.roles.setdefault(column, role) != role:
            raise OptionError(
                f"{self.table.name}: {self.table.called(column)} cannot be both the {self.roles[column]} "
                f"and the {role}. Check {option('column')} and {option('by')}."
            )
        self.table.refuse_unknown(column)
        if role in ("user", "item", "request") and self.table.cells[column].dtype.is_nested():
            raise InputError(
                f"{self.table.name}: {self.table.called(column)} holds lists, and each row needs one {role}. "
                f"Name another column with {option('column', role + '=NAME')}. {RECIPES}"
            )
        return column

    def without_rows(self) -> "Columns":
        """A copy for a schema to keep, with the roles and only the rows that error messages need."""
        return replace(self, table=self.table.head(_ROWS_KEPT))

    def hint(self, role: Role, name: str) -> str:
        """The option that chooses a column of this table and of no other, for a message."""
        scope = self.options.scope[0] if self.options.scope else self.kind
        prefix = "" if scope in ("lists", "interactions") else f"{scope}."
        return option("column", quoted(f"{prefix}{role}={name}", longest=None))

    def refuse_left_over(self, expected: Iterable[str], layout: str) -> None:
        """Refuse a table without a header that has more columns than the expected layout explains."""
        table, known = self.table, {*expected, *self.table.tested}
        left = [name for name in table.numbered if name not in known and table.cells[name].count()]
        if left and not self.reserved.intersection(table.numbered):
            raise InputError(
                f"{table.name} has {len(table.numbered)} columns, and {table.called(left[0])} has no place "
                f"in {layout}. {self.listing()} If each row is one user and one item, give their numbers "
                f"with {self.hint('user', 'NUMBER')} and {self.hint('item', 'NUMBER')}, and any other "
                f"role's. {RECIPES}"
            )

    def listing(self) -> str:
        if self.table.headed:
            return f"Its columns are {sample(self.table.columns, _COLUMNS_SHOWN)}."
        first = sample(self.table.cells.row(0), _COLUMNS_SHOWN)
        return (
            f"It has no header, and its first row is {first}; if that is one, give {option('header', 'yes')}."
        )

    def report(self, *more: str, notes: Iterable[str] = (), total: Evidence | None = None) -> TableReport:
        """Describe how the table was read. If this is only its head, `total` has the full counts."""
        table = self.table
        kept, left_out, n_lists = len(table), table.left_out, 0
        if total:
            kept, left_out, n_lists = (
                total.sums[key] for key in ("rows", ("filtered", True), ("filtered", False))
            )
        if not self.is_reshaped:  # In a reshaped table, each row left out earlier was a whole list.
            left_out, n_lists = left_out + n_lists, 0
        used = [name for name in table.columns if name in self.roles]
        roles = ", ".join(f"{self.roles[name]} = {table.called(name)}" for name in used)
        line = f"{table.name}: {count(kept + left_out, 'row')} ({(total or table).form}); {roles}"
        if self.free:
            line += f"; not used: {sample(self.free) if table.headed else 'column ' + ', '.join(self.free)}"
        summary = [f"{line}.", *more]
        if table.conditions:
            ids = [name for name, role in self.roles.items() if role in ("user", "request")]
            conditions = sample(without_ids(text, ids) for text in table.conditions)
            summary.insert(1, f"Left out {count(left_out + n_lists, 'row')} for {conditions}.")
        names = [self.roles[name] if name in table.numbered else name for name in used]
        brief = FileLine(table.name, kept + left_out, names, left_out)
        if n_lists:
            brief = brief.saying(0, f"after {count(n_lists, 'record')} left out")
        if table.skipped_files:
            brief = brief.saying(0, f"{count(table.skipped_files, 'file')} skipped")
            summary.append(
                f"Skipped {count(table.skipped_files, 'file')}: markers, checksums or hidden files."
            )
        options = frozenset(self.applied), frozenset(table.conditions)
        return TableReport(
            table.name,
            self.scopes,
            tuple(table.columns),
            self.roles,
            *options,
            tuple(summary),
            tuple(notes),
            brief,
            {} if table.separator else _integer_types(table, self.roles),
        )


def _integer_types(table: Table, roles: Mapping[str, str]) -> dict[str, str]:
    types = {}
    for name, dtype in table.cells.schema.items():
        of_ids = dtype.inner if isinstance(dtype, pl.List) else dtype
        if roles.get(name) in ("user", "item", "provider") and of_ids.is_integer():
            types[roles[name]] = str(of_ids)
    return types


def by_position(table: Table, *roles: Role | None) -> Mapping[Role | None, str]:
    """Give these roles, in order, to unnamed columns. A role that a partition column has is skipped."""
    named = [name for name in table.columns if name not in table.numbered]
    unnamed = (
        role for role in roles if not (role and any(name_match(name, role) >= Match.EXACT for name in named))
    )
    return dict(zip(unnamed, table.numbered, strict=False))


def choices_of(options: TableOptions) -> list[Choice]:
    choices = []
    for text in options.column:
        target, _, name = (part.strip() for part in text.partition("="))
        kind, _, role = target.lower().rpartition(".")
        if role not in get_args(Role) or kind not in ("", *TABLE_NAMES) or not name:
            raise OptionError(
                f"{option('column')} takes ROLE=NAME, not {quoted(text)}. The roles are "
                f"{', '.join(get_args(Role))}. To mean one table only, write providers.item=NAME, with one "
                f"of {', '.join(TABLE_NAMES)}."
            )
        choices.append(Choice(kind, cast(Role, role), name))
    return choices


def names_asked_for(options: TableOptions) -> set[str]:
    names = [choice.name for choice in choices_of(options)] + re.split(
        "[,+]", ",".join([*each(options.by), *options.slice])
    )
    return {name_key(name) for name in names if name.lower() not in ("", _NO_COLUMN)}


def refuse_unused_choices(options: TableOptions, reports: Sequence[TableReport]) -> None:
    """Refuse a `--column` or a `--where` that fits no table."""
    for condition in conditions_of(options):
        if not any(condition.text in report.conditions for report in reports):
            if condition.table:
                raise OptionError(
                    f"{option('where', repr(condition.text))} is for a table that was not given."
                )
            columns = list(dict.fromkeys(column for report in reports for column in report.columns))
            raise condition.unmatched("no table has all of its columns", columns)
    for choice in choices_of(options):
        meant = [report for report in reports if choice.kind in report.scopes]
        with_role = [
            report for report in meant if any(applied.role == choice.role for applied in report.applied)
        ]
        if choice.name.lower() == _NO_COLUMN or any(
            choice in report.applied
            or name_key(choice.name) in map(name_key, report.columns)  # A later choice has overruled it.
            for report in with_role
        ):
            continue
        columns = list(dict.fromkeys(column for report in meant for column in report.columns))
        problem = (
            f"{option('column')} names {quoted(choice.name)} as the {choice.role}, but no "
            f"table{f' of {choice.kind}' if choice.kind else ''} has that column for that "
            f"role.{suggestion(choice.name, set(columns) - {choice.name})}"
        )
        if columns:
            problem += f" The columns are {sample(columns, 2 * _COLUMNS_SHOWN)}."
        if choice.name.isdigit() and not choice.kind:
            problem += " In a table with a header, a number needs the table's kind, as in providers.item=1."
        if sum("lists" in report.scopes for report in reports) > 1:
            problem += f" Where several tables of lists differ, repeat {option('column')} for each."
        raise OptionError(problem)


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
