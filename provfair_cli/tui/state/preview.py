"""A table's first rows, with the role that the reader gives each column."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

from provfair.core.errors import ProvfairError
from provfair.core.options import each, take
from provfair.io.interactions.read import read_interactions
from provfair.io.layouts.layout import Layout
from provfair.io.lists.rows import ListColumns
from provfair.io.providers.columns import GROUPS
from provfair.io.providers.read import read_providers
from provfair.io.tables.columns import ROLES, Columns, Kind, TableReport, by_position
from provfair.io.tables.names import fit
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import read_table
from provfair.io.tables.table import Table
from provfair.pipeline.stages import Options
from provfair_cli.tui.state.errors import AppError
from provfair_cli.tui.state.plan import TableContent

_ROWS_SHOWN, _ROWS_CHECKED = 8, 20_000
_MAX_RATINGS = 21
_PARSING_OPTIONS = attrgetter("encoding", "separator", "header", "layout", "sheet")


@dataclass(frozen=True)
class TablePreview:
    """`roles` are by column, and `problem` is the error that reading the table gives."""

    name: str
    kind: Kind
    form: str = ""
    size: int = 0
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    roles: Mapping[str, str] = field(default_factory=dict)
    problem: AppError | None = None

    def column_of(self, role: str) -> str:
        """Several columns of groups are joined by commas, as in `--by`."""
        return ",".join(column for column, own in self.roles.items() if own == role)


class Previewer:
    """Parses each file once, however often its columns are corrected."""

    def __init__(self) -> None:
        self._tables: dict[tuple[Any, ...], Table] = {}

    def kind_of(self, path: str, options: Options) -> TableContent:
        """A guess: scores when a column holds ranks, or numbers too varied to be ratings."""
        settings = take(TableOptions, dict(options))
        try:
            table = self._table(path, settings).head(_ROWS_CHECKED)
            columns = ListColumns.of(table, settings)
            rows, _ = columns.encode(table)
        except ProvfairError:
            return "interactions"
        if not {"rank", "distance"}.isdisjoint(columns.numbers):
            return "scores"
        column = columns.numbers.get("score")
        if column is None or (table.headed and fit(column, "rating") > fit(column, "score")):
            return "interactions"
        scores = rows.values["score"]
        is_varied = (scores * 2 % 1 != 0).any() or (table.headed and len(set(scores)) > _MAX_RATINGS)
        return "scores" if is_varied else "interactions"

    def previews(self, path: str, kind: TableContent, options: Options) -> list[TablePreview]:
        """The table, then the provider and attribute tables if the options name them."""
        settings = take(TableOptions, dict(options))
        previews = self._read_together({"lists" if kind == "scores" else kind: path}, settings)
        if len(each(options.get("providers"))) > 1:
            previews += self._several_provider_tables(settings)
        elif options.get("providers"):
            sides: tuple[Kind, ...] = ("providers", "attributes")
            previews += self._read_together({s: options[s] for s in sides if options.get(s)}, settings)
        return previews

    def _several_provider_tables(self, settings: TableOptions) -> list[TablePreview]:
        """One choice of column would apply to them all, so only a problem with them is shown."""
        try:
            read_providers(settings)
        except ProvfairError as error:
            return [TablePreview("several tables", "providers", problem=AppError.of(error))]
        return [TablePreview(", ".join(each(settings.providers)), "providers")]

    def _read_together(self, paths: Mapping[Kind, str], settings: TableOptions) -> list[TablePreview]:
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
            reports = _reports(tables, settings)
        except ProvfairError as error:
            return [*previews[:-1], replace(previews[-1], problem=AppError.of(error))]
        return [replace(p, roles=report.roles) for p, report in zip(previews, reports, strict=True)]

    def _table(self, path: str, settings: TableOptions, kind: Kind = "lists") -> Table:
        key = path, kind, _PARSING_OPTIONS(settings)
        if key not in self._tables:
            self._tables[key] = read_table(path, settings, kind)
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


def _reports(tables: Mapping[Kind, Table], settings: TableOptions) -> Sequence[TableReport]:
    """What the readers make of the main table, or of the provider and attribute tables."""
    if "lists" in tables:
        columns = ListColumns.of(head := tables["lists"].head(_ROWS_CHECKED), settings)
        return [columns.report(columns.encode(head)[1], head.form)]
    if "interactions" in tables:
        head = tables["interactions"].head(_ROWS_CHECKED)
        return [read_interactions(head, settings, None, timed=True).report]
    sides = replace(settings, providers=tables["providers"], attributes=tables.get("attributes"))
    providers = read_providers(sides)
    assert providers is not None
    return providers.reports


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
    return TablePreview(table.name, kind, table.form, size, table.columns, rows, columns.roles)
