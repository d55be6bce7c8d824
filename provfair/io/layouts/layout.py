"""Tables with all of a user's items in one row, reshaped to a row for each user and item."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from provfair.core.errors import InputError
from provfair.core.text import sample
from provfair.io.layouts.wide import item_columns, numbered_columns
from provfair.io.tables.columns import Columns, Kind
from provfair.io.tables.frames import read_errors, unnested
from provfair.io.tables.names import Role, fit, names_request, words_of
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table
from provfair.io.tables.times import are_times

_LISTED_ROLES: tuple[Role, ...] = ("item", "score", "distance", "rank", "rating", "time")
_LINE, _POSITION = "\0line", "\0position"
_NUMPY_SCALAR = r"np\.\w+\(([^()]*)\)"
_IN_BRACKETS = r"(?s)^[\[({](.*)[\])}]$"
# Nested lists, a mapping, or a long array that NumPy printed with a gap.
_MORE_OR_LESS_THAN_ITEMS = r"""^[\[({]\s*[({\[]|^\{.*["'\d]: |\s\.\.\.,?\s"""


@dataclass(frozen=True)
class Layout:
    """Where a table keeps its lists. With none of these, it has a row for each user and item already.

    Attributes:
        nested: columns whose type is a list.
        wide: for the items, and then for any scores, the columns that each hold one position.
        in_cells: for the items, and then for any scores, the column of text that holds the whole list.
        separator: what stands between the members of such a list, as a class of characters.
    """

    kind: Kind
    nested: Sequence[str] = ()
    wide: Mapping[str, Sequence[str]] = field(default_factory=dict)
    in_cells: Mapping[str, str] = field(default_factory=dict)
    separator: str = ""

    @classmethod
    def of(cls, table: Table, kind: Kind, options: TableOptions) -> "Layout":
        if table.is_adjacency:
            return cls(kind, wide={"item": ["2"]})
        if lists := [name for name in table.columns if table.cells[name].dtype == pl.List]:
            if any(fit(name, "item") > 1 for name in table.columns if name not in lists):
                return cls(kind)
            return cls(kind, [name for name in lists if any(fit(name, r) for r in _LISTED_ROLES)] or lists)
        columns = Columns(table, kind, options)
        users = columns.candidates("user", [None if table.headed else "1"])
        others = [name for name in columns.free if name not in users]
        requests = columns.chosen("request")
        if requests := list(filter(names_request, others)) if requests is None else requests:
            users, others = requests[:1], [name for name in others if name not in requests]
        if options.layout == "long" or len(users) != 1:
            return cls(kind)
        return cls._in_cells(columns, users[0], others) or cls._wide(columns, users[0], others)

    @classmethod
    def _wide(cls, columns: Columns, user: str, others: list[str]) -> "Layout":
        table = columns.table
        series = numbered_columns(others) if table.headed else {}
        if not (items := item_columns(table, user, others, series, columns.options.layout == "wide")):
            return cls(columns.kind)
        name = next((name for name in columns.chosen("item") or () if name in items), "item")
        scores = {stem: own for stem, own in series.items() if _is_score(stem) and len(own) == len(items)}
        return cls(columns.kind, wide={name: items, **scores})

    @classmethod
    def _in_cells(cls, columns: Columns, user: str, others: list[str]) -> "Layout | None":
        table = columns.table
        named = columns.candidates("item")
        for name in named or (others if table.headed else others[:1]):
            if mark := _list_separator(table, name, user, columns.options.layout == "wide"):
                scores = (own for own in others if own != name and _is_score(own))
                lists = {own: own for own in scores if _list_separator(table, own, user, True)}
                return cls(columns.kind, in_cells={name if named else "item": name, **lists}, separator=mark)
        return None

    def reshaped(self, table: Table) -> Table:
        """An empty list leaves one row without an item, except in a table of interactions."""
        if table.is_adjacency and not self.wide:
            raise InputError(f"{table.name} starts with one item on each line, and later has whole lists.")
        if self.nested:
            if self.kind == "interactions":
                filled = (table.cells[self.nested[0]].list.len() > 0).fill_null(False)
                table = replace(table, cells=table.cells.filter(filled), lines=table.lines.filter(filled))
            return _exploded(table, self.nested)
        if not (self.wide or self.in_cells):
            return table
        if table.separator and not table.headed and self.wide:
            table = table.as_adjacency()
            lists = {"item": table.cells["2"]}
        else:
            lists = {name: _stacked(table, members) for name, members in self.wide.items()}
            lists |= {name: self._split(table, column) for name, column in self.in_cells.items()}
        used = {*self.in_cells.values(), *(name for members in self.wide.values() for name in members)}
        kept = table.cells.drop(*used, *lists, strict=False).rename({"1": "user"}, strict=False)
        item = next(iter(lists))
        cells = kept.with_columns(**lists).with_columns(
            pl.int_ranges(pl.col(item).list.len()).alias(_POSITION)
        )
        form = f"{table.form}, {'wide' if self.wide else 'a list in each cell'}"
        table = _exploded(replace(table, cells=cells, form=form, headed=True), [*lists, _POSITION])

        has_item, position = table.cells[item].is_not_null(), table.cells[_POSITION].fill_null(0)
        cells = table.cells.drop(_POSITION)
        if self.kind == "lists" and "rank" not in cells.columns:
            cells = cells.with_columns(rank=pl.when(has_item).then(position + 1))
        wanted = has_item | ((position == 0) & (self.kind == "lists"))
        return replace(table, cells=cells.filter(wanted), lines=table.lines.filter(wanted))

    def _split(self, table: Table, column: str) -> pl.Series:
        cells = table.texts(column).str.replace_all(_NUMPY_SCALAR, "${1}")
        problem = "A list holds only items, and all of them. Give one row for each user and item."
        table.refuse(cells.str.contains(_MORE_OR_LESS_THAN_ITEMS), column, problem)
        if self.kind == "lists":  # PostgreSQL's arrays have braces too, but no space after a comma.
            table.refuse(cells.str.contains(r"^\{[^\"]*, "), column, "A set has no order. Save it as a list.")
        member, members = f"[^{self.separator}]+", pl.element().str.strip_chars()
        if cells.str.contains(_IN_BRACKETS).any():
            cells = cells.str.replace(_IN_BRACKETS, "${1}")
            member, members = rf"""'[^']*'|"[^"]*"|[^{self.separator}'"]+""", members.str.strip_chars("'\"")
        return cells.str.extract_all(member).list.eval(members.filter(members != ""))


def _is_score(name: str) -> bool:
    return bool(fit(name, "score") or fit(name, "rating"))


def _stacked(table: Table, columns: Sequence[str]) -> pl.Series:
    return pl.select(pl.concat_list(map(table.texts, columns))).to_series()


def _exploded(table: Table, lists: Sequence[str]) -> Table:
    with read_errors(
        table.name, f"lists of one length in {sample(own for own in lists if own != _POSITION)}"
    ):
        rows = table.cells.with_columns(table.lines.alias(_LINE))
        rows = rows.with_columns(pl.when(pl.col(name).list.len() > 0).then(name) for name in lists).explode(
            lists
        )
        return replace(table, cells=unnested(rows.drop(_LINE)), lines=rows[_LINE])


def _list_separator(table: Table, column: str, user: str, is_asked: bool) -> str | None:
    """What separates the members, if a column's cells are lists. `Toy Story` is one item, `13 14` two."""
    if table.cells[column].dtype != pl.String:
        return None
    cells = table.head(1_000).texts(column).drop_nulls()
    mark = next((mark for mark in ",|;" if cells.str.contains(mark, literal=True).any()), r"\s")
    # One id may stand in braces, as Windows writes a UUID.
    is_printed = mark != r"\s" or cells.str.starts_with("[").all()
    if len(cells) and is_printed and cells.str.contains(_IN_BRACKETS).all():
        return mark
    members = cells.str.extract_all(f"[^{mark}]+")
    if 2 * (members.list.len() > 1).sum() <= len(cells) or are_times(table, column):
        return None
    is_plural = mark != r"\s" and any(word.endswith("s") for word in words_of(column)[-1:])
    are_ids = members.explode().str.contains(r"^\s*\S*\d\S*\s*$").all()
    has_row_per_user = table.cells[user].n_unique() > 0.9 * len(table)
    return mark if has_row_per_user and (is_asked or is_plural or are_ids) else None
