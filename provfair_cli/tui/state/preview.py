"""A table's first rows, with the role that the reader gives each column."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from provfair.api.common import DEFAULT_K
from provfair.core.errors import ProvfairError
from provfair.core.options import each, take
from provfair.core.text import count
from provfair.data.arrays import Floats
from provfair.data.log import LogOptions
from provfair.io.ids import combined
from provfair.io.interactions import InteractionSchema
from provfair.io.layout import Layout
from provfair.io.lists.schema import KEY, ListSchema, Purpose
from provfair.io.providers.columns import GROUPS
from provfair.io.providers.read import read_providers
from provfair.io.tables.columns import ROLES, Columns, by_position
from provfair.io.tables.names import is_position, name_match
from provfair.io.tables.options import PAIR_KINDS, Kind, TableOptions
from provfair.io.tables.read import HEAD_ROWS, SchemaType, read_head, read_table
from provfair.io.tables.table import Evidence, Table
from provfair.pipeline.audit import log_of
from provfair.pipeline.stages import Options
from provfair_cli.tui.state.errors import AppError
from provfair_cli.tui.state.plan import TableContent

_ROWS_SHOWN, _ROWS_CHECKED = 8, 20_000
_MAX_RATINGS, _MAX_SLICES_OFFERED = 21, 50
_PARSING_OPTIONS = attrgetter(
    "encoding", "separator", "header", "layout", "sheet", "where", "dates", "decimal"
)


@dataclass(frozen=True)
class TablePreview:
    """`roles` are by column, `problem` is the error in reading, and `sliceable` columns have few values."""

    name: str
    kind: Kind
    form: str = ""
    size: int = 0
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    roles: Mapping[str, str] = field(default_factory=dict)
    problem: AppError | None = None
    sliceable: Sequence[str] = ()
    summary: Sequence[str] = ()

    @property
    def extent(self) -> str:
        """Only the head of a table of lists or interactions is read."""
        is_cut = self.kind in PAIR_KINDS and self.size == HEAD_ROWS
        return f"{'the first ' if is_cut else ''}{count(self.size, 'row')}, {self.form}"

    @property
    def is_log(self) -> bool:
        return "request" in self.roles.values() or any(map(is_position, self.roles))

    def column_of(self, role: str) -> str:
        """Several columns of groups are joined by commas, as in `--by`."""
        return ",".join(column for column, found in self.roles.items() if found == role)


class Previewer:
    """Parses the head of each file once, however often its columns are corrected."""

    def __init__(self) -> None:
        self._tables: dict[tuple[Any, ...], Table] = {}

    def kind_of(self, path: str, options: Options) -> TableContent:
        """Guess what a table holds. Lists are audited if they were shown, or cannot be re-ranked."""
        settings = take(TableOptions, dict(options))
        try:
            table = self._table(path, settings)
        except ProvfairError:
            return "interactions"
        try:
            detect = partial(ListSchema.detect, purpose=Purpose(log=LogOptions()))
            schema, rows = _tried(table, settings.named("lists"), detect)
        except ProvfairError:
            return "lists" if any(map(is_position, table.columns)) else "interactions"
        is_ranked, is_scored = "rank" in schema.numbers, "score" in rows.values
        if schema.keys.by_row or (is_ranked and (schema.ranks_are_positions or not is_scored)):
            return "lists"
        if not (is_ranked or "distance" in schema.numbers or _are_scores(schema, rows.values.get("score"))):
            return "interactions"
        lists = combined(rows.users.hashes(), *([rows.values[KEY].view("u8")] if KEY in rows.values else []))
        return "scores" if np.unique(lists, return_counts=True)[1].max() > DEFAULT_K else "lists"

    def with_periods(self, path: str, options: Options) -> Options:
        """A log is cut by day, if it has times and nothing else was asked for."""
        by_day = {"over": "day", **options}
        preview = self.previews(path, "lists", by_day)[0]
        return by_day if preview.is_log and not preview.problem else options

    def previews(self, path: str, kind: TableContent, options: Options) -> list[TablePreview]:
        """The table, then the provider and attribute tables if the options name them."""
        settings = take(TableOptions, dict(options))
        main: Kind = "interactions" if kind == "interactions" else "lists"
        previews = self._read_together({main: path}, settings, options if kind == "lists" else None)
        if len(each(options.get("providers"))) > 1:
            previews += self._several_provider_tables(settings)
        elif options.get("providers"):
            sides: tuple[Kind, ...] = ("providers", "attributes")
            previews += self._read_together({s: options[s] for s in sides if options.get(s)}, settings)
        return previews

    def _several_provider_tables(self, settings: TableOptions) -> list[TablePreview]:
        """One choice of column would apply to them all, so they are only described."""
        try:
            providers = read_providers(settings)
        except ProvfairError as error:
            return [TablePreview("several tables", "providers", problem=AppError.of(error))]
        summary = [report.summary[0] for report in (providers.reports if providers else ())]
        return [TablePreview("several tables", "providers", summary=summary)]

    def _read_together(
        self, paths: Mapping[Kind, str], settings: TableOptions, audit: Options | None = None
    ) -> list[TablePreview]:
        """`audit` are the options of lists that are to be measured, not re-ranked."""
        previews, tables = [], {}
        for kind, path in paths.items():
            try:
                tables[kind] = self._table(path, settings, kind)
                previews.append(_partial_preview(tables[kind], kind, settings))
            except ProvfairError as error:
                previews.append(TablePreview(path, kind, problem=AppError.of(error)))
        if any(preview.problem for preview in previews):
            return previews
        try:
            roles = _roles(tables, settings, audit)
        except ProvfairError as error:
            return [*previews[:-1], replace(previews[-1], problem=AppError.of(error))]
        return [replace(preview, roles=found) for preview, found in zip(previews, roles, strict=True)]

    def _table(self, path: str, settings: TableOptions, kind: Kind = "lists") -> Table:
        key = path, kind, _PARSING_OPTIONS(settings)
        if key not in self._tables:
            # The labels of all its rows decide how a provider table is read, so it is read whole.
            read = read_head if kind in PAIR_KINDS else read_table
            self._tables[key] = read(path, settings, kind)
        return self._tables[key]


def corrected(options: Options, kind: Kind, role: str, column: str | None) -> dict[str, Any]:
    """The options with a column chosen for a role of one table. None is for no column.

    A role that had been given that column is left to the reader again.
    """
    if role == GROUPS:
        return {**options, "by": column}
    kept = [
        choice
        for choice in options.get("column", ())
        if not choice.startswith(f"{kind}.{role}=")
        and not (choice.startswith(f"{kind}.") and choice.partition("=")[2] == column)
    ]
    return {**options, "column": (*kept, f"{kind}.{role}={column or 'none'}")}


def _roles(
    tables: Mapping[Kind, Table], settings: TableOptions, audit: Options | None
) -> list[Mapping[str, str]]:
    """What the reader makes of the main table's head, or of the provider and attribute tables."""
    if "lists" in tables:
        purpose = Purpose() if audit is None else Purpose(audit.get("compare"), log_of(audit))
        detect = partial(ListSchema.detect, purpose=purpose)
        return [_tried(tables["lists"], settings.named("lists"), detect)[0].columns.roles]
    if "interactions" in tables:
        timed = partial(InteractionSchema.detect, timed=True)
        return [
            _tried(tables["interactions"], settings.named("interactions", "train"), timed)[0].columns.roles
        ]
    sides = replace(settings, providers=tables["providers"], attributes=tables.get("attributes"))
    providers = read_providers(sides)
    assert providers is not None
    return [report.roles for report in providers.reports]


def _tried(
    head: Table, options: TableOptions, detect: Callable[[Table, TableOptions], SchemaType]
) -> tuple[SchemaType, Any]:
    """The head's schema and rows. A head that is the whole table is judged as the reader will judge it."""
    schema = detect(head, options)
    rows = schema.parse(head, evidence := Evidence())
    if len(head) < HEAD_ROWS and not evidence.settled():
        schema = schema.revised(head, evidence)
    return schema, rows


def _partial_preview(table: Table, kind: Kind, settings: TableOptions) -> TablePreview:
    """A preview with only the unambiguous roles, to show if the reader fails before it has found all."""
    size = len(table)
    if kind in ("lists", "interactions"):  # the roles are those of the table with one row for each item
        with suppress(ProvfairError):
            table = Layout.of(head := table.head(_ROWS_CHECKED), kind, settings).reshaped(head)
    columns, usual = Columns(table, kind, settings), by_position(table, *ROLES[kind][:2])
    for role in ROLES[kind]:
        if len(found := columns.candidates(role, [usual.get(role)])) == 1:
            columns.roles.setdefault(found[0], role)
    rows = [["" if cell is None else str(cell) for cell in row] for row in table.cells[:_ROWS_SHOWN].rows()]
    few = [
        name
        for name in table.columns
        if kind == "lists" and name not in columns.roles and _has_few_values(table, name)
    ]
    return TablePreview(table.name, kind, table.form, size, table.columns, rows, columns.roles, sliceable=few)


def _has_few_values(table: Table, column: str) -> bool:
    cells = table.cells[column].head(_ROWS_CHECKED)
    return not cells.dtype.is_nested() and cells.n_unique() <= _MAX_SLICES_OFFERED


def _are_scores(schema: ListSchema, scores: Floats | None) -> bool:
    """Whether a column's numbers are too varied to be ratings."""
    if scores is None:
        return False
    name, is_headed = schema.numbers["score"], schema.source.headed
    if is_headed and name_match(name, "rating") > name_match(name, "score"):
        return False
    return bool((scores * 2 % 1 != 0).any()) or (is_headed and len(set(scores)) > _MAX_RATINGS)
