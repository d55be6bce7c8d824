"""Tables with all of a user's items in one row, reshaped to a row for each item, and TREC's files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import sample
from provfair.io.tables.cells import are_fractions, are_numbers, are_times, loose_numbers
from provfair.io.tables.columns import Columns, choices_of
from provfair.io.tables.frames import unnested
from provfair.io.tables.names import (
    ID_ROLES,
    Match,
    best_matches,
    find_column,
    has_role,
    name_match,
    names_request,
    words_of,
)
from provfair.io.tables.options import Kind, TableOptions
from provfair.io.tables.table import Table

_ROWS_SAMPLED = 1_000
_LINE, _POSITION = "\0line", "\0position"
_NUMPY_SCALAR = r"np\.\w+\(([^()]*)\)"
_IN_BRACKETS = r"(?s)^[\[({](.*)[\])}]$"
# Nested lists, a mapping, or a long array that NumPy printed with a gap.
_MORE_OR_LESS_THAN_ITEMS = r"""^[\[({]\s*[({\[]|^\{.*["'\d]: |\s\.\.\.,?\s"""
_HIGHEST_RATING = 10
_ROWS_TO_BE_SURE = 10
_LONG_COLUMNS = 4
"""A table without a header has at most a user, an item, a rating and a time."""


@dataclass(frozen=True)
class Layout:
    """Where a table keeps its lists. With none of these, it has a row for each user and item already.

    Attributes:
        nested: the columns whose type is a list, and which hold the items or something for each. Where lists
            hold records with further lists, there are columns for each level.
        clicked: a column that lists the items that were clicked.
        shadowed: columns that are named like the item, beside such lists.
        wide: for the items, and then for any scores, the columns that each hold one position.
        in_cells: for the items, and then for any scores, the column of text that holds the whole list.
        separator: what stands between the members of such a list, as a class of characters.
    """

    kind: Kind
    nested: Sequence[Sequence[str]] = ()
    clicked: str | None = None
    shadowed: Sequence[str] = ()
    wide: Mapping[str, Sequence[str]] = field(default_factory=dict)
    in_cells: Mapping[str, str] = field(default_factory=dict)
    separator: str = ""

    @classmethod
    def of(cls, table: Table, kind: Kind, options: TableOptions) -> "Layout":
        if table.is_adjacency:
            return cls(kind, wide={"item": ["2"]})
        if pl.List in table.cells.dtypes:
            return cls._nested(table, kind, options)
        columns = Columns(table, kind, options)
        users = columns.candidates("user", [None if table.headed else "1"])
        others = [name for name in table.numbered or columns.free if name not in users]
        requests = columns.chosen("request")
        if requests := list(filter(names_request, others)) if requests is None else requests:
            users, others = requests[:1], [name for name in others if name not in requests]
        if options.layout == "long" or len(users) != 1:
            return cls(kind)
        return cls._in_cells(columns, users[0], others) or cls._wide(columns, users[0], others)

    @classmethod
    def _nested(cls, table: Table, kind: Kind, options: TableOptions) -> "Layout":
        levels, clicked, shadowed = [], None, list[str]()
        while items := _list_of_items(columns := Columns(table, kind, options)):
            shadowed += (name for name in table.columns if name != items and name_match(name, "item"))
            lengths, level = table.cells[items].list.len().fill_null(0), [items]
            for cells in filter(_holds_values, table.cells.drop(items)):
                name, sizes = cells.name, cells.list.len().fill_null(0)
                is_aligned = (sizes == lengths).any() and ((sizes == lengths) | (sizes == 0)).all()
                is_click = kind == "lists" and (
                    name in (columns.chosen("click") or ()) or _names_clicks(name)
                )
                are_flags = is_aligned and _members(cells).is_in(["0", "1", "true", "false"]).all()
                if (
                    is_click
                    and not are_flags
                    and _members(cells).is_in(_members(table.cells[items]).implode()).any()
                ):
                    clicked = name
                elif is_aligned or _goes_with_items(name):
                    level.append(name)
            levels.append(level)
            table = _exploded(table.head(_ROWS_SAMPLED), level)
        return cls(kind, levels, clicked, shadowed)

    @classmethod
    def _wide(cls, columns: Columns, user: str, others: list[str]) -> "Layout":
        table = columns.table
        series, chosen = numbered_columns(others) if table.headed else {}, columns.chosen("item")
        if (
            chosen
            and columns.options.layout is None
            and not any(chosen[0] in names for names in series.values())
        ):
            return cls(columns.kind)
        if not (items := item_columns(table, user, others, series, columns.options.layout == "wide")):
            return cls(columns.kind)
        name = next((name for name in chosen or () if name in items), "item")
        scores = {
            stem: names for stem, names in series.items() if _is_score(stem) and len(names) == len(items)
        }
        return cls(columns.kind, wide={name: items, **scores})

    @classmethod
    def _in_cells(cls, columns: Columns, user: str, others: list[str]) -> "Layout | None":
        table = columns.table
        named = columns.candidates("item")
        for name in named or (others if table.headed else others[:1]):
            if mark := _list_separator(table, name, user, columns.options.layout == "wide"):
                scores = (other for other in others if other != name and _is_score(other))
                lists = {score: score for score in scores if _list_separator(table, score, user, True)}
                return cls(columns.kind, in_cells={name if named else "item": name, **lists}, separator=mark)
        return None

    def reshaped(self, table: Table) -> Table:
        """A row for each user and item. In a table of lists, an empty list keeps one row without an item."""
        if table.is_adjacency and not self.wide:
            raise InputError(f"{table.name} starts with one item on each line, and later has whole lists.")
        for level in self.nested:
            if self.kind != "lists":
                table = table.filter((table.cells[level[0]].list.len() > 0).fill_null(False))
            table = _exploded(table, level)
        if self.clicked:
            clicks = table.cells[self.clicked].cast(pl.List(pl.String))
            is_clicked = pl.lit(clicks).list.contains(pl.col(self.nested[-1][0]).cast(pl.String))
            table = replace(table, cells=table.cells.with_columns(is_clicked))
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
        return replace(table, cells=cells).filter(wanted)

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
    return bool(name_match(name, "score") or name_match(name, "rating"))


def _stacked(table: Table, columns: Sequence[str]) -> pl.Series:
    return pl.select(pl.concat_list(map(table.texts, columns))).to_series()


def _list_of_items(columns: Columns) -> str | None:
    """The column of lists that holds the items, perhaps in records, unless each row has one item already."""
    table = columns.table
    # The names of what each list holds. A list of plain values has only the column's.
    held = {cells.name: _names_in(cells.name, cells.dtype) for cells in table.cells if cells.dtype == pl.List}
    if chosen := columns.chosen("item"):
        return chosen[0] if chosen[0] in held else None
    for choice in choices_of(columns.options):
        if choice.role == "item" and (named := [c for c in held if find_column(held[c], choice.name)]):
            return named[0]
    matches = {name: max(name_match(member, "item") for member in members) for name, members in held.items()}
    single = [name for name in table.columns if name not in held and name_match(name, "item")]
    likely = [name for name in held if matches[name] >= Match.PARTIAL]
    # Beside a list of items, an item that only some rows have is that of the page, or of other events.
    if any(
        name_match(name, "item") >= Match.PARTIAL and not (likely and table.cells[name].has_nulls())
        for name in single
    ):
        return None
    if len(likely) > 1 and columns.kind == "lists":
        likely = [name for name in likely if not _names_clicks(name)] or likely
    unknown = [] if single else [name for name in held if not _is_value(name)]
    if len(likely := likely or [name for name in held if matches[name]] or unknown) > 1 and table.headed:
        raise InputError(
            f"{table.name}: the items could be the lists in {sample(likely)}. Say which with "
            f"{columns.hint('item', 'NAME')}."
        )
    return next(iter(likely), None)


def _names_in(name: str, dtype: Any) -> list[str]:
    if isinstance(dtype, pl.List):
        return _names_in(name, dtype.inner)
    fields = dtype.fields if isinstance(dtype, pl.Struct) else ()
    return [name, *(member for field in fields for member in _names_in(field.name, field.dtype))]


def _holds_values(cells: pl.Series) -> bool:
    return isinstance(cells.dtype, pl.List) and not cells.dtype.inner.is_nested()


def _names_clicks(name: str) -> bool:
    return any(name_match(word, "click") for word in words_of(name))


def _is_value(name: str) -> bool:
    return has_role(name) and not any(name_match(name, role) for role in ID_ROLES)


def _members(lists: pl.Series) -> pl.Series:
    values = lists.head(_ROWS_SAMPLED) if _holds_values(lists) else pl.Series([[]], dtype=pl.List(pl.String))
    return values.explode().drop_nulls().cast(pl.String)


def _goes_with_items(name: str) -> bool:
    is_rank_or_rating = Match.EXACT in (name_match(name, "rank"), name_match(name, "rating"))
    return is_rank_or_rating or name_match(name, "score") >= Match.PARTIAL


def _exploded(table: Table, lists: Sequence[str]) -> Table:
    """A row for each item. A list of the wrong length gives nulls, or an error if its column has a role."""
    lengths = table.cells[lists[0]].list.len().fill_null(0)
    for name in lists[1:]:
        if (differs := (sizes := table.cells[name].list.len().fill_null(0)) != lengths).any():
            problem = (
                f"That is not as long as the list in {table.called(lists[0])}. Give each item one value."
            )
            table.refuse(differs & (sizes > 0) & has_role(name), name, problem)
            empty = pl.lit(None, table.cells[name].explode().dtype).repeat_by(pl.lit(lengths))
            filled = pl.when(differs).then(empty).otherwise(name).alias(name)
            table = replace(table, cells=table.cells.with_columns(filled))
    rows = table.cells.with_columns(table.lines.alias(_LINE))
    rows = rows.with_columns(pl.when(pl.col(name).list.len() > 0).then(name) for name in lists).explode(lists)
    return replace(table, cells=unnested(rows.drop(_LINE)), lines=rows[_LINE])


def _list_separator(table: Table, column: str, user: str, is_asked: bool) -> str | None:
    """What separates the members, if a column's cells are lists. `Toy Story` is one item, `13 14` two."""
    if table.cells[column].dtype != pl.String:
        return None
    cells = table.head(_ROWS_SAMPLED).texts(column).drop_nulls()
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


def item_columns(
    table: Table, user: str, others: list[str], series: dict[str, list[str]], is_asked: bool
) -> list[str]:
    """The columns that each hold one position of a list, if the table is wide. `series` are numbered ones."""
    if len(others) < 2:
        return []
    stem = max(series, key=lambda stem: name_match(stem, "item"), default="")
    numbered = series[stem] if name_match(stem, "item") else None
    rest = [name for name in others if name not in (numbered or ())]
    has_item = (
        any(name_match(name, "item") >= Match.PARTIAL for name in rest)
        and len(best_matches(rest, "item")) == 1
    )
    if has_item or (numbered and table.cells[numbered[0]].equals(table.cells[numbered[1]])):
        return []
    possible = numbered or [name for name in others if name_match(name, "item") or not has_role(name)]
    if not numbered and table.headed:
        possible = max(series.values(), key=len, default=possible)
    if not numbered and not _hold_items(table, possible, is_asked):
        return []
    has_row_per_user = table.cells[user].n_unique() > 0.9 * len(table)
    if numbered and has_row_per_user:
        return numbered
    if not (numbered or has_row_per_user or (is_asked and len(table.columns) > _LONG_COLUMNS)):
        return []
    if is_asked:
        return possible
    if len(table) == 1 and len(table.columns) <= _LONG_COLUMNS:
        return []
    where = sample(possible, 3) if table.headed else f"columns 2 to {len(table.numbered)}"
    raise InputError(
        f"{table.name} seems to hold all of a user's items in one row, in {where}. If it does, give "
        f"{option('layout', 'wide')}. If each row is one user and one item, give {option('layout', 'long')}."
    )


def _hold_items(table: Table, names: list[str], is_asked: bool) -> bool:
    """Whether the later columns are like the first, rather than its rating, score, rank or time."""
    names = [name for name in names if not table.cells[name].is_null().all()]
    if len(names) < 2:
        return False
    first, second = names[:2]
    for name in names[1:_LONG_COLUMNS]:
        if are_fractions(table, name) or any(
            test(table, name) != test(table, first) for test in (are_numbers, are_times)
        ):
            return False
    if not are_numbers(table, first):
        digits = (table.texts(name).head(100).str.contains(r"\d").any() for name in (first, second))
        return len(set(digits)) == 1
    ids, numbers = (loose_numbers(table.cells[name]) for name in (first, second))
    if len(table) > 1 and numbers.n_unique() == 1 and (numbers <= 1).all():
        return False
    are_ratings = (numbers <= _HIGHEST_RATING).all() and 2 * (ids > _HIGHEST_RATING).sum() > len(ids)
    return not are_ratings or (is_asked and len(table) < _ROWS_TO_BE_SURE)


def numbered_columns(names: Sequence[str]) -> dict[str, list[str]]:
    """Columns that count up under one name, by that name and in the order of their numbers.

    >>> numbered_columns(["book_2", "book_1", "isbn_10", "isbn_13", "item", "item.1"])
    {'book': ['book_1', 'book_2'], 'item': ['item', 'item.1']}
    """
    series: dict[str, list[tuple[int, str]]] = {}
    for name in names:
        words = [word for word in words_of(name) if word != "duplicated"]  # as Polars marks a repeated name
        numbers = [int(word) for word in words if word.isdecimal()]
        stem = " ".join(word for word in words if not word.isdecimal())
        series.setdefault(stem, []).append((numbers[-1] if numbers else -1, name))
    found = {}
    for stem, members in series.items():
        members.sort(key=lambda member: member[0])
        numbers = [number for number, _ in members if number >= 0]
        start = min(numbers, default=0)
        is_repeated = bool(numbers) or all(" (" in name for _, name in members[1:])
        if (
            len(members) > 1
            and is_repeated
            and start <= 2
            and numbers == [*range(start, start + len(numbers))]
        ):
            found[stem] = [name for _, name in members]
    return found


def is_trec_run(table: Table) -> bool:
    """Whether the table is `query Q0 document rank score tag`. Any constant may stand in for `Q0`."""
    if len(table.numbered) < 6:
        return False
    second, has_numbers = table.texts("2"), are_numbers(table, "4") and are_numbers(table, "5")
    is_constant = (second == "0").all() or (len(table) > 1 and second.n_unique() == 1 and has_numbers)
    # Only `Q0` is sure enough to allow further columns, which trec_eval ignores.
    return second.is_in(["Q0", "q0"]).all() or (is_constant and len(table.numbered) == 6)


def are_qrels(table: Table, beside_run: bool) -> bool:
    """Whether the table is `query iteration document relevance`, rather than `user item rating time`."""
    if len(table.numbered) != 4 or not _are_grades(table, "4"):
        return False
    second = table.texts("2")
    if second.is_in(["0", "Q0"]).all() or (beside_run and table.separator in (" ", "\t")):
        return True
    return are_numbers(table, "2") and not _are_grades(table, "3") and _are_grades(table, "2")


def _are_grades(table: Table, column: str) -> bool:
    return are_numbers(table, column) and (loose_numbers(table.cells[column]).abs() <= _HIGHEST_RATING).all()
