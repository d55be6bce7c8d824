"""Which column has which role: what `--column` says, or else the header, or else the position."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, cast, get_args

from provfair.core.errors import InputError, OptionError
from provfair.core.options import each
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample, suggestion
from provfair.io.tables.brief import FileLine
from provfair.io.tables.names import Role, best_fits, fit, has_role, is_row_numbers, name_key
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table

Kind = Literal["interactions", "lists", "providers", "attributes", "traffic", "exclude"]
PAIR_KINDS = ("interactions", "lists")

ROLES: Mapping[Kind, tuple[Role, ...]] = {
    "interactions": ("user", "item", "rating", "time"),
    "lists": ("user", "item", "score", "rank", "distance", "weight", "request", "time", "click", "pinned"),
    "providers": ("item", "provider"),
    "attributes": ("provider",),
    "traffic": ("user", "weight"),
    "exclude": ("item",),
}
_NO_COLUMN = "none"
_COLUMNS_SHOWN = 12


@dataclass(frozen=True)
class Choice:
    """One `--column [KIND.]ROLE=NAME`. It holds for every table of that kind that has such a column."""

    kind: str
    role: Role
    name: str


@dataclass(frozen=True)
class TableReport:
    """How a table was read: for the summary, for the notes, and to catch a mistyped `--column`."""

    name: str
    kind: Kind
    columns: tuple[str, ...]
    roles: Mapping[str, str]
    applied: frozenset[Choice]
    summary: tuple[str, ...]
    notes: tuple[str, ...]
    brief: FileLine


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

    @property
    def free(self) -> list[str]:
        return [name for name in self.table.columns if name not in self.roles and not is_row_numbers(name)]

    @property
    def reserved(self) -> set[str]:
        return {name for choice in choices_of(self.options) for name in self._columns_of(choice)}

    def chosen(self, role: Role) -> list[str] | None:
        """What `--column` says of a role here: a column, or no column. None if it says nothing."""
        for choice in reversed(choices_of(self.options)):
            if choice.role == role and choice.kind in ("", self.kind):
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
        return best_fits(free, role) or [name for name in usual if name in free]

    def named_by(self, option_name: str, name: str) -> str:
        """The column that an option names."""
        if column := find_column(self.table, name):
            return column
        raise OptionError(
            f"{option(option_name)} names {quoted(name)}, which is no column of "
            f"{self.table.name}.{suggestion(name, self.table.columns)} {self.listing()}"
        )

    def _columns_of(self, choice: Choice) -> list[str]:
        """A request may be told by several columns together, as `request_id+surface`."""
        is_joined = choice.role == "request" and choice.name not in self.table.columns
        names = choice.name.split("+") if is_joined else [choice.name]
        found = [column for name in names if (column := self._column_of(replace(choice, name=name)))]
        return found if len(found) == len(names) else []

    def _column_of(self, choice: Choice) -> str | None:
        if choice.kind not in ("", self.kind) or choice.role not in ROLES[self.kind]:
            return None
        column = find_column(self.table, choice.name)
        if column or not choice.kind:
            return column
        # A number may be meant for another table, which has no header. So it never overrules a clear name.
        column = {str(place + 1): name for place, name in enumerate(self.table.columns)}.get(choice.name)
        if column and not fit(column, choice.role) and has_role(column):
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

    def required(self, role: Role, usual: str | None = None) -> str:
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
        raise InputError(f"{self.table.name} has no column for the {role}. {self.listing()} {remedy}")

    def assign(self, column: str, role: str) -> str:
        if self.roles.setdefault(column, role) != role:
            raise OptionError(
                f"{self.table.name}: {self.table.called(column)} cannot be both the {self.roles[column]} "
                f"and the {role}. Check {option('column')} and {option('by')}."
            )
        return column

    def listing(self) -> str:
        if self.table.headed:
            return f"Its columns are {sample(self.table.columns, _COLUMNS_SHOWN)}."
        return f"It has no header, and its first row is {sample(self.table.cells.row(0), _COLUMNS_SHOWN)}."

    def report(
        self, *more: str, notes: Iterable[str] = (), rows: int | None = None, form: str | None = None
    ) -> TableReport:
        """`rows` and `form` describe the whole table, where this is only its first chunk."""
        table = self.table
        roles = [f"{self.roles[name]} = {table.called(name)}" for name in table.columns if name in self.roles]
        line = f"{table.name}: {count(rows or len(table), 'row')} ({form or table.form}); {', '.join(roles)}"
        if self.free:
            line += f"; not used: {sample(self.free) if table.headed else 'column ' + ', '.join(self.free)}"
        columns, applied = tuple(table.columns), frozenset(self.applied)
        used = [name if table.headed else self.roles[name] for name in table.columns if name in self.roles]
        brief = FileLine(table.name, rows or len(table), used)
        return TableReport(
            table.name, self.kind, columns, self.roles, applied, (f"{line}.", *more), tuple(notes), brief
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
                f"{option('column')} takes ROLE=NAME, not {quoted(text)}. The roles are "
                f"{', '.join(get_args(Role))}. To mean one table only, write providers.item=NAME, with one "
                f"of {', '.join(get_args(Kind))}."
            )
        choices.append(Choice(kind, cast(Role, role), name))
    return choices


def names_asked_for(options: TableOptions) -> set[str]:
    names = [choice.name for choice in choices_of(options)] + re.split("[,+]", ",".join(each(options.by)))
    return {name_key(name) for name in names if name.lower() not in ("", _NO_COLUMN)}


def refuse_unused_choices(options: TableOptions, reports: Sequence[TableReport]) -> None:
    """Refuse a `--column` that fits no table."""
    for choice in choices_of(options):
        meant = [report for report in reports if choice.kind in ("", report.kind)]
        with_role = [each for each in meant if any(own.role == choice.role for own in each.applied)]
        if choice.name.lower() == _NO_COLUMN or any(
            choice in each.applied
            or name_key(choice.name) in map(name_key, each.columns)  # A later choice has overruled it.
            for each in with_role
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
        if sum(report.kind == "lists" for report in reports) > 1:
            problem += f" Where several tables of lists differ, repeat {option('column')} for each."
        raise OptionError(problem)
