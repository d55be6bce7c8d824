"""`--where`: the rows for which a SQL condition holds.

A text file has no types, and a guess from its cells could differ from one chunk to the next. So each
comparison decides how its columns are read: as numbers beside a number, as times beside a date, or as text.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal

import polars as pl

from provfair.core.errors import OptionError
from provfair.core.spelling import option
from provfair.core.text import quoted, sample, suggestion
from provfair.io.tables.cells import NO_VALUE, are_times, read_numbers, read_times
from provfair.io.tables.names import Match, find_column, name_match
from provfair.io.tables.options import TABLE_NAMES, TableOptions
from provfair.io.tables.table import Evidence, Table

_Type = Literal["text", "number", "time", "number or time", "truth", "presence"]

ONE_VALUE = "= 'VALUE'"

_SCOPE = re.compile(r"\s*(\w+)\s*:(?!:)")
_TOKEN = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|[\w.]+|<>|\s+|.""")
_NUMBER = re.compile(r"'?-?\.?\d[\d.]*(e\d*)?'?")
_DATE = re.compile(r"'\d{4}-\d\d-\d\d([ T].*)?'")
_JOINS = ("and", "or", "when", "then", "else")
_TIME_WORDS = {"date", "timestamp", "datetime"}


@dataclass(frozen=True, eq=False)
class Condition:
    """A parsed `--where`. `test` refers to columns by index in `operands`, which has names and types."""

    text: str
    table: str
    test: pl.Expr
    operands: tuple[tuple[str, _Type], ...]

    def unmatched(self, tables: str, columns: list[str]) -> OptionError:
        """The error for a condition whose columns are not all among these."""
        names = [name for name, _ in self.operands]
        lacking = [name for name in names if not find_column(columns, name)] or names
        return OptionError(
            f"{option('where', repr(self.text))} needs {sample(lacking)}, and {tables}."
            f"{suggestion(lacking[0], columns)} The columns are {sample(columns, 24)}. Put text in single "
            "quotes, and a column's name in double quotes if it has spaces."
        )


def conditions_of(options: TableOptions) -> list[Condition]:
    return list(map(_parsed, options.where))


def hint(options: TableOptions, column: str, test: str) -> str:
    """The option that tests a column of the table that is being read, for a message."""
    name = column if column.isidentifier() else '"' + column.replace('"', '""') + '"'
    return option("where", quoted(": ".join([*options.scope[:1], f"{name} {test}"]), longest=None))


def filtered(table: Table, options: TableOptions, evidence: Evidence, is_final: bool) -> Table:
    """The rows that pass. Conditions on missing or nested columns wait for the call that `is_final`."""
    for condition in conditions_of(options):
        if condition.text in table.conditions or condition.table not in ("", *options.scope):
            continue
        columns = [find_column(table.columns, name) or "" for name, _ in condition.operands]
        if not all(columns):
            if is_final and condition.table:
                raise condition.unmatched(f"{table.name} does not have that", table.columns)
        elif is_final or not any(table.cells[name].dtype.is_nested() for name in columns):
            table.refuse_unknown(*columns)
            passed = table.filter(holds := _holds(condition, table, columns, options, evidence))
            evidence.sums["filtered", is_final] += len(table) - len(passed)
            _count_top_ranks(table, ~holds, options, evidence)
            table = replace(passed, conditions={**table.conditions, condition.text: frozenset(columns)})
    return table


def _count_top_ranks(table: Table, left_out: pl.Series, options: TableOptions, evidence: Evidence) -> None:
    """Count the filtered rows at ranks 0 and 1. They may be the only sign that ranks start at 0."""
    for cells in table.cells:
        is_rank = name_match(cells.name, "rank") is Match.EXACT or any(
            c.endswith(f"rank={cells.name}") for c in options.column
        )
        if is_rank and (cells.dtype == pl.String or cells.dtype.is_numeric()):
            ranks = cells.filter(left_out).cast(pl.Float64, strict=False)
            evidence.sums.update({("left out at", cells.name, n): int((ranks == n).sum()) for n in (0, 1)})


def _holds(
    condition: Condition, table: Table, columns: list[str], options: TableOptions, evidence: Evidence
) -> pl.Series:
    cells = {
        str(place): _typed(table, column, type_, options, evidence)
        for place, (column, (_, type_)) in enumerate(zip(columns, condition.operands, strict=True))
    }
    try:
        holds = pl.DataFrame(cells).select(condition.test).to_series()
    except pl.exceptions.PolarsError as error:
        raise _invalid(condition.text, f"its values do not go together ({_first_line(error)})") from None
    if holds.dtype != pl.Boolean:
        raise _invalid(condition.text, "it is not true or false of a row")
    return holds.fill_null(False)


def _typed(table: Table, column: str, type_: _Type, options: TableOptions, evidence: Evidence) -> pl.Series:
    cells = table.cells[column]
    if cells.dtype.is_nested() and type_ != "presence":
        raise OptionError(
            f"{table.name}: {table.called(column)} holds lists, and {option('where')} needs one value."
        )
    if type_ == "text":
        return table.texts(column)
    if cells.dtype == pl.String:
        cells = cells.set((cells.str.contains(NO_VALUE) | (cells == "")).fill_null(False), None)
    if type_ == "presence":
        return cells
    table = replace(table, cells=cells.to_frame())
    if type_ == "time" or (type_ == "number or time" and are_times(table, column)):
        times, is_filled = pl.repeat(None, len(cells), dtype=pl.Int64, eager=True), cells.is_not_null()
        if is_filled.any():
            times.scatter(
                is_filled.arg_true(), read_times(table.filter(is_filled), column, options, evidence)
            )
        return times.cast(pl.Datetime("us"))
    whole = cells.cast(pl.Int64, strict=False) if cells.dtype == pl.String else cells
    if not (
        whole.dtype.is_integer() and whole.null_count() == cells.null_count()
    ):  # A float would round ids.
        remedy = f"{option('where')} compares it with one. To compare text, put the value in single quotes."
        whole = read_numbers(table, column, options.decimal, remedy, evidence).fill_nan(None)
    return whole != 0 if type_ == "truth" else whole


@lru_cache(maxsize=64)
def _parsed(text: str) -> Condition:
    scope = _SCOPE.match(text)
    if scope and scope[1].lower() not in TABLE_NAMES:
        raise _invalid(text, f"{quoted(scope[1])} is not one of the tables {', '.join(TABLE_NAMES)}")
    # SQL has other uses for the word `user`, and for a dot in a name.
    tokens = [
        f'"{token}"' if re.fullmatch(r"(?i)user|[^\W\d]\w*\..*", token) else token
        for token in _TOKEN.findall(text[scope.end() if scope else 0 :])
    ]
    try:
        plain = pl.sql_expr("".join(tokens))
        names, operands = plain.meta.root_names(), list[tuple[str, _Type]]()
        starts = [0, *(place for place, token in enumerate(tokens) if token.lower() in _JOINS)]
        clauses = (tokens[start:stop] for start, stop in zip(starts, [*starts[1:], None], strict=True))
        test = pl.sql_expr("".join(_rewritten(clause, names, operands) for clause in clauses))
    except (pl.exceptions.PolarsError, ValueError) as error:
        raise _invalid(text, _first_line(error)) from None
    if (
        not names
        or any(_spans_rows(word) for word in tokens if word not in names)
        or not test.meta.undo_aliases().meta.eq(test)
    ):
        raise _invalid(text, "it must be one test of each row's own columns")
    return Condition(text, scope[1].lower() if scope else "", test, tuple(operands))


def _spans_rows(word: str) -> bool:
    """Whether a word is OVER or an aggregate such as AVG, whose value would depend on the chunk."""
    with suppress(pl.exceptions.PolarsError):
        return word.lower() == "over" or (word.isidentifier() and pl.sql_expr(f"{word}(x)").meta.is_scalar())
    return False


def _rewritten(clause: list[str], names: list[str], operands: list[tuple[str, _Type]]) -> str:
    """One comparison, with dates as SQL writes them. Its columns are added to the `operands`."""
    type_, rewritten = _type_of({token.lower() if token[0] != "'" else token for token in clause}), []
    for place, token in enumerate(clause):
        name, rest = token.strip('"`').replace('""', '"'), "".join(clause[place + 1 :]).lstrip()
        if token.lower() in _TIME_WORDS and rest.startswith("'"):
            token = ""
        elif name in names and not rest.startswith("("):
            token = f'"{len(operands)}"'
            operands.append((name, type_))
        elif type_ == "time" and _DATE.fullmatch(token):
            time = datetime.fromisoformat(token.strip("'"))
            token = f"TIMESTAMP '{time.astimezone(UTC) if time.tzinfo else time:%Y-%m-%d %H:%M:%S.%f}'"
        elif type_ == "number":
            token = token.strip("'")
        rewritten.append(token)
    return "".join(rewritten)


def _type_of(tokens: set[str]) -> _Type:
    texts = [token for token in tokens if token[0] == "'"]
    orders = not tokens.isdisjoint(["<", ">", "between"])
    if not tokens.isdisjoint(["like", "ilike", "~", "substr", "length"]):
        return "text"
    if "extract" in tokens or any(map(_DATE.fullmatch, texts)):
        return "time"
    if orders and any(re.match(r"'\d+[-/.]\d+[-/.]\d", text) for text in texts):
        raise ValueError("a date is written as '2024-12-31'")
    if texts:
        return "number" if orders and all(map(_NUMBER.fullmatch, texts)) else "text"
    if any(map(_NUMBER.fullmatch, tokens)):
        return "number"
    if {"is", "null"} <= tokens:
        return "presence"
    if not tokens.isdisjoint(["true", "false"]) or tokens.isdisjoint(["=", "<>", "<", ">", "is", "between"]):
        return "truth"
    return "number or time" if orders else "text"


def _invalid(text: str, reason: str) -> OptionError:
    return OptionError(
        f"{option('where', repr(text))} cannot be used: {reason}. Write a SQL condition, such as "
        "\"lists: event = 'impression' AND position <= 10\"."
    )


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200].rstrip(".")
