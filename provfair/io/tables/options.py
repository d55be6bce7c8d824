"""The options of every command that reads tables, and the formats that tables are written in."""

import inspect
import io
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    BinaryIO,
    Literal,
    TypedDict,
    TypeVar,
    cast,
    get_args,
    get_origin,
)

from provfair.core.errors import OptionError
from provfair.core.options import Option, values_of
from provfair.data.groups import Credit
from provfair.files.atomic import atomic_write, check_output
from provfair.files.source import Source, name_of

if TYPE_CHECKING:
    import polars as pl

Function = TypeVar("Function", bound=Callable[..., Any])
Kind = Literal[
    "interactions", "lists", "providers", "attributes", "traffic", "exclude", "clicks", "targets", "eligible"
]
PAIR_KINDS = ("interactions", "lists", "clicks")
TABLE_NAMES = (*get_args(Kind), "baseline", "train", "validation", "test")
"""What an option may call a table, to hold for that one alone."""

_GROUPS = "Groups"
_TABLES = "Tables"
SLICES = "Slices"

Providers = Annotated[
    Source | Sequence[Source] | None,
    Option("A table of items with their providers, their groups or both.", section=_GROUPS, repeats=True),
]
Attributes = Annotated[Source | None, Option("A table of providers with their groups.", section=_GROUPS)]
By = Annotated[
    str | Sequence[str] | None,
    Option(
        "The column of groups, several for their intersections (a+b), one numeric column per group "
        "(a,b), or popularity.",
        metavar="COLUMN",
        section=_GROUPS,
        repeats=True,
    ),
]
Unknown = Annotated[Sequence[str], Option("A label that means no group.", metavar="LABEL", section=_GROUPS)]
Merge = Annotated[
    Sequence[str], Option("Rename a label, or join it to another.", metavar="OLD=NEW", section=_GROUPS)
]
ListSeparator = Annotated[
    str | None,
    Option(
        "What separates several values in a cell: some text, tab or space. By default |.", section=_GROUPS
    ),
]
CreditOption = Annotated[
    Credit | None,
    Option(
        "Split each slot among its item's providers (item, the default), or count every provider once.",
        section=_GROUPS,
    ),
]
SliceOption = Annotated[
    Sequence[str],
    Option(
        "Measure, or hold to the targets, each value of this column of the lists, or each pair of values of "
        "a+b. By default as in the run or the policy.",
        metavar="COLUMN",
        section=SLICES,
    ),
]
Targets = Annotated[
    Source | None,
    Option(
        "A table of each slice's targets: its columns, group, and share or else min and max.",
        metavar="FILE|none",
        words=("none",),
        section=SLICES,
    ),
]
EligibleOption = Annotated[
    Source | None,
    Option(
        "A table of the items that each slice can show. Its catalog or equal shares are taken over those.",
        metavar="FILE|none",
        words=("none",),
        section=SLICES,
    ),
]
Column = Annotated[
    Sequence[str],
    Option(
        "Which column is the user, item, rating, time, score, distance, rank, weight, request or "
        "provider; none for no column.",
        metavar="ROLE=NAME",
        section=_TABLES,
    ),
]
Where = Annotated[
    Sequence[str],
    Option(
        "Keep only the rows for which a SQL condition holds, as in \"market = 'de'\". Start with lists:, "
        "baseline:, train:, test:, providers: or clicks: to mean one table.",
        metavar="'[TABLE:] CONDITION'",
        section=_TABLES,
    ),
]
Layout = Annotated[
    Literal["long", "wide"] | None,
    Option("Whether a row holds one item or all of a user's, where that is unclear.", section=_TABLES),
]
MissingScores = Annotated[
    Literal["error", "drop"],
    Option("Whether a row with an empty or nan score is an error, or is left out.", section=_TABLES),
]
Sheet = Annotated[
    Sequence[str],
    Option("The sheet to read in a workbook that has several.", metavar="[KIND=]NAME", section=_TABLES),
]
Encoding = Annotated[
    str | None, Option("The encoding of text that is not UTF-8, UTF-16 or cp1252.", section=_TABLES)
]
Separator = Annotated[
    str | None,
    Option("What separates cells, where it is misread: a character, tab or space.", section=_TABLES),
]
Header = Annotated[
    Literal["auto", "yes", "no"], Option("Whether text tables start with a header.", section=_TABLES)
]
Decimal = Annotated[
    Literal[".", ","] | None, Option("The decimal mark, where no number shows it.", section=_TABLES)
]
Dates = Annotated[
    Literal["day-first", "month-first", "year-first", "epoch", "utc", "local"] | Sequence[str] | None,
    Option(
        "How to read times where no row shows it: the order of 01/02/24, whether 2026030114 is an epoch "
        "number, and whether a time without an offset is in UTC or local.",
        metavar="READING",
        section=_TABLES,
        repeats=True,
    ),
]

TableKind = Literal["csv", "tsv", "parquet"]

TABLE_ENDINGS: dict[str, TableKind] = {".csv": "csv", ".tsv": "tsv", ".parquet": "parquet"}
_ROWS_AT_ONCE = 2**18


@dataclass(frozen=True)
class TableOptions:
    """Where the groups come from, and how to read a file that is ambiguous.

    The last two fields are no options. `scope` has the names of the table that is being read, such as `test`,
    and `class_columns` are the columns of the provider tables that quotas are on.
    """

    providers: Providers = None
    attributes: Attributes = None
    by: By = None
    unknown: Unknown = ()
    merge: Merge = ()
    list_separator: ListSeparator = None
    credit: CreditOption = None
    slice: SliceOption = ()
    targets: Targets = None
    eligible: EligibleOption = None
    column: Column = ()
    where: Where = ()
    layout: Layout = None
    missing_scores: MissingScores = "error"
    sheet: Sheet = ()
    encoding: Encoding = None
    separator: Separator = None
    header: Header = "auto"
    decimal: Decimal = None
    dates: Dates = None
    scope: tuple[str, ...] = ()
    class_columns: tuple[str, ...] = ()

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "TableOptions":
        """From the arguments of a function that declares them."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls) if field.name in arguments})

    def named(self, *scope: str) -> "TableOptions":
        return replace(self, scope=scope)

    def apart_from(self, *kinds: str) -> "TableOptions":
        """Without the choices of column, and the conditions, for these kinds of table."""

        def others(texts: Sequence[str], mark: str) -> tuple[str, ...]:
            return tuple(text for text in texts if text.partition(mark)[0].strip().lower() not in kinds)

        return replace(self, column=others(self.column, "."), where=others(self.where, ":"))

    def only_for(self, kind: str) -> "TableOptions":
        """With only the choices of column that name this kind of table, and no conditions."""
        others = self.apart_from(kind).column
        return replace(self, column=tuple(text for text in self.column if text not in others), where=())

    def given(self, *names: str) -> list[str]:
        """Those of these options that have a value. A value may be a frame, which has no truth value."""
        values = ((name, getattr(self, name)) for name in names)
        return [name for name, v in values if v is not None and not (isinstance(v, tuple | list) and not v)]


class CatalogArguments(TypedDict, total=False):
    """The `TableOptions` as the keyword arguments of a function. These are the ones that all of them take."""

    providers: Providers
    attributes: Attributes
    unknown: Unknown
    merge: Merge
    list_separator: ListSeparator
    column: Column
    where: Where
    layout: Layout
    sheet: Sheet
    encoding: Encoding
    separator: Separator
    header: Header
    decimal: Decimal
    dates: Dates


class GroupArguments(CatalogArguments, total=False):
    by: By
    credit: CreditOption


class ScoreArguments(CatalogArguments, total=False):
    missing_scores: MissingScores
    slice: SliceOption
    targets: Targets
    eligible: EligibleOption


class TableArguments(GroupArguments, ScoreArguments, total=False):
    """All of the `TableOptions`."""


def takes_tables(function: Function) -> Function:
    """Spell out the table options in the signature of a function that takes them as `**tables`.

    So `help()`, the command line and the TUI see each one with its default. A function that takes other
    options there too annotates them as `Annotated[Any, TableArguments]`.
    """
    signature = inspect.signature(function)
    *named, rest = signature.parameters.values()
    is_open, names = get_origin(rest.annotation) is Annotated, get_args(rest.annotation)[-1].__optional_keys__
    declared = [
        inspect.Parameter(
            field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type
        )
        for field in fields(TableOptions)
        if field.name in names
    ]
    others = [rest.replace(annotation=Any)] if is_open else []
    function.__signature__ = signature.replace(parameters=[*named, *declared, *others])  # type: ignore[attr-defined]
    return function


def recorded(options: TableOptions, **more: Any) -> Any:
    """The options and some more, as a stage records them."""
    return as_json(values_of(options) | more)


def as_json(value: Any) -> Any:
    """A table goes by its name."""
    if isinstance(value, tuple | list):
        return [as_json(member) for member in value]
    if isinstance(value, Mapping):
        return {name: as_json(member) for name, member in value.items()}
    return value if value is None or isinstance(value, str | int | float) else name_of(value)


# Write a table that comes in blocks of rows. Ids are written exactly as they were read.


def check_table_path(path: str | os.PathLike[str], inputs: Iterable[object] = ()) -> TableKind:
    """Refuse a bad path before the work starts. Returns the format that its ending names."""
    if os.fspath(path) == "-":
        raise OptionError("This table cannot go to `-`. Name a file, or /dev/stdout.")
    if (kind := TABLE_ENDINGS.get(Path(path).suffix.lower() or ".csv")) is None:
        raise OptionError(f"Cannot write a table as {os.fspath(path)}. End it in {', '.join(TABLE_ENDINGS)}.")
    check_output(path, inputs)
    return kind


def save_table(blocks: Iterable["pl.DataFrame"], path: str | os.PathLike[str]) -> None:
    """Write a file atomically."""
    kind = check_table_path(path)
    with atomic_write(path) as file:
        write_table(blocks, file, kind)


def write_table(blocks: Iterable["pl.DataFrame"], file: BinaryIO, kind: TableKind) -> int:
    """Write one or more blocks with the same columns, and return the number of rows."""
    heights = []

    def slices() -> Iterable["pl.DataFrame"]:
        for block in blocks:
            heights.append(block.height)
            yield from block.iter_slices(_ROWS_AT_ONCE) if block.height else [block]

    if kind == "parquet":
        _write_parquet(slices(), file)
    else:
        # Through a buffer, so that a full disk or a closed pipe raises Python's own error, with its number.
        for number, rows in enumerate(slices()):
            text = io.BytesIO()
            rows.write_csv(text, separator="\t" if kind == "tsv" else ",", include_header=not number)
            file.write(text.getbuffer())
    return sum(heights)


def _write_parquet(blocks: Iterable["pl.DataFrame"], file: BinaryIO) -> None:
    from polars.io.plugins import register_io_source

    first, sink = next(rest := iter(blocks)), _Sink(file)
    table = register_io_source(lambda *_: chain([first], rest), schema=first.schema)
    try:
        # The default level of zstd takes half as long again, for a file that is a tenth smaller.
        table.sink_parquet(cast(BinaryIO, sink), compression_level=1, row_group_size=_ROWS_AT_ONCE)
    finally:
        if sink.error:
            raise sink.error from None


class _Sink(io.RawIOBase):
    """Remembers a failed write, which Polars would report as an invalid Parquet file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return self._file.write(data)
        except OSError as error:
            self.error = error
            raise
