"""Which column has which role: what `--column` says, or else the header, or else the position."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, cast, get_args

from provfair.errors import InputError, OptionError
from provfair.io.table_options import TableOptions
from provfair.io.tables.names import Role, best_fits, is_row_numbers, name_key
from provfair.io.tables.table import Table
from provfair.text import count, quoted, sample, suggestion

Kind = Literal["interactions", "lists", "providers", "attributes"]

_NO_COLUMN = "none"
_COLUMNS_SHOWN = 12


@dataclass(frozen=True)
class Choice:
    """One `--column [KIND.]ROLE=NAME`. It holds for every table of that kind that has such a column."""

    kind: str
    role: Role
    name: str


@dataclass(frozen=True)
class Reading:
    """How a table was read: for the summary, for the notes, and to catch a mistyped `--column`."""

    summary: tuple[str, ...]
    notes: tuple[str, ...] = ()
    followed: frozenset[Choice] = frozenset()
    columns: tuple[str, ...] = ()
    roles: Mapping[str, str] = field(default_factory=dict)
    rows: int = 0

    def __add__(self, later: "Reading") -> "Reading":
        """The reading of two pieces of one table."""
        rows, (line, *more) = self.rows + later.rows, self.summary
        line = line.replace(f": {count(self.rows, 'row')} (", f": {count(rows, 'row')} (", 1)
        return replace(
            self, summary=(line, *more), notes=tuple(dict.fromkeys(self.notes + later.notes)), rows=rows
        )

    def saying(self, *more: str) -> "Reading":
        return replace(self, summary=(*self.summary, *more))


@dataclass
class Columns:
    """The roles of one table's columns, as they are settled one by one."""

    table: Table
    kind: Kind
    options: TableOptions
    roles: dict[str, str] = field(default_factory=dict)
    """The role of each column that has one."""
    followed: set[Choice] = field(default_factory=set)

    @property
    def free(self) -> list[str]:
        return [name for name in self.table.columns if name not in self.roles and not is_row_numbers(name)]

    def candidates(self, role: Role, usual: Iterable[str | None] = ()) -> list[str]:
        """The columns that could have a role. `usual` are those to take when the header names none."""
        choices = [choice for choice in choices_of(self.options) if choice.kind in ("", self.kind)]
        for choice in reversed(choices):
            column = find_column(self.table, choice.name)
            if choice.role == role and (column or choice.name.lower() == _NO_COLUMN):
                self.followed.add(choice)
                return [column] if column else []
        spoken_for = {find_column(self.table, choice.name) for choice in choices}
        free = [name for name in self.free if name not in spoken_for]
        return best_fits(free, role) or [name for name in usual if name in free]

    def optional(self, role: Role, usual: str | None = None) -> str | None:
        found = self.candidates(role, [usual])
        if len(found) > 1:
            raise InputError(
                f"{self.table.name}: the {role} could be {' or '.join(map(quoted, found))}. "
                f"Say which with --column {role}=NAME."
            )
        return self.assign(found[0], role) if found else None

    def required(self, role: Role, usual: str | None = None) -> str:
        if column := self.optional(role, usual):
            return column
        if self.table.headed:
            remedy = f"Name it with --column {role}=NAME, or give --header no if the first row is data."
        else:
            remedy = f"Give its number with --column {role}=NUMBER, or check --separator."
        raise InputError(f"{self.table.name} has no column for the {role}. {self.listing()} {remedy}")

    def assign(self, column: str, role: str) -> str:
        if self.roles.setdefault(column, role) != role:
            raise OptionError(
                f"{self.table.name}: {self.table.called(column)} cannot be both the {self.roles[column]} "
                f"and the {role}. Check --column and --by."
            )
        return column

    def listing(self) -> str:
        if self.table.headed:
            return f"Its columns are {sample(self.table.columns, _COLUMNS_SHOWN)}."
        return f"It has no header, and its first row is {sample(self.table.cells.row(0), _COLUMNS_SHOWN)}."

    def reading(self, *more: str, notes: Iterable[str] = ()) -> Reading:
        table = self.table
        roles = [f"{self.roles[name]} = {table.called(name)}" for name in table.columns if name in self.roles]
        line = f"{table.name}: {count(len(table), 'row')} ({table.form}); {', '.join(roles)}"
        if self.free:
            line += f"; not used: {sample(self.free) if table.headed else 'column ' + ', '.join(self.free)}"
        summary = f"{line}.", *more
        return Reading(
            summary, tuple(notes), frozenset(self.followed), tuple(table.columns), self.roles, len(table)
        )


def find_column(table: Table, name: str) -> str | None:
    """The column of that name, or the only one that differs from it in case or punctuation alone."""
    if name in table.columns:
        return name
    alike = [column for column in table.columns if name_key(column) == name_key(name)]
    return alike[0] if len(alike) == 1 else None


def by_position(table: Table, *roles: Role | None) -> Mapping[Role | None, str]:
    """These roles for the columns of a table without a header, in order."""
    return {} if table.headed else dict(zip(roles, table.columns, strict=False))


def choices_of(options: TableOptions) -> list[Choice]:
    choices = []
    for text in options.column:
        target, _, name = (part.strip() for part in text.partition("="))
        kind, _, role = target.lower().rpartition(".")
        if role not in get_args(Role) or kind not in ("", *get_args(Kind)) or not name:
            raise OptionError(
                f"--column takes ROLE=NAME, not {quoted(text)}. The roles are {', '.join(get_args(Role))}. "
                f"To mean one table only, write providers.item=NAME, with one of {', '.join(get_args(Kind))}."
            )
        choices.append(Choice(kind, cast(Role, role), name))
    return choices


def names_asked_for(options: TableOptions) -> set[str]:
    names = [choice.name for choice in choices_of(options)] + (options.by or "").split(",")
    return {name_key(name) for name in names if name.lower() not in ("", _NO_COLUMN)}


def refuse_unfollowed(
    options: TableOptions, readings: Iterable[Reading], roles: Iterable[Role] = get_args(Role)
) -> None:
    """Refuse a `--column` that fits no table, unless another for the same role does."""
    readings = list(readings)
    settled = {choice.role for reading in readings for choice in reading.followed}
    columns = list(dict.fromkeys(column for reading in readings for column in reading.columns))
    for choice in choices_of(options):
        if choice.role in set(roles) - settled and choice.name.lower() != _NO_COLUMN:
            raise OptionError(
                f"--column names {quoted(choice.name)} as the {choice.role}, but no table that has a "
                f"{choice.role} has that column.{suggestion(choice.name, set(columns) - {choice.name})} "
                f"The columns are {sample(columns, 2 * _COLUMNS_SHOWN)}. "
                "Where several tables of lists differ, repeat --column for each."
            )
