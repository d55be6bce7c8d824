"""From cells as they were typed to providers and the names of groups. A cell may hold several, or none."""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_GROUPS
from provfair.core.options import each
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample, suggestion
from provfair.data.arrays import Ints
from provfair.data.groups import INTERSECTION, label_key
from provfair.data.placeholders import MARKS, NO_LABEL, NO_PROVIDER, SPREADSHEET_ERROR
from provfair.data.slices import BETWEEN_VALUES, SliceIndex
from provfair.io.ids import positions
from provfair.io.tables.delimited import SPELLED_OUT
from provfair.io.tables.names import find_column, name_key
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table

TOKEN_SEQ = ":token_seq"
"""RecBole's mark on the name of a column whose cells hold several values."""

# A list as Python, NumPy or JSON prints it.
_MEMBER = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|None|nan|null"""
_PRINTED_LIST = rf"^[\[({{]\s*(?:(?:np\.str_\()?(?:{_MEMBER})\)?[,\s]*)*[\])}}]$"
_PUNCTUATION = (";", ",", "/")
_CONJUNCTIONS = (" & ", " and ")
_ANY_MARK = r"\s*(?:[;,/]\s*(?:(?:&|and) )?| & | and )"
_SEVERAL_MARKS = "\x1f"
# Rarer than this, values with only one familiar part are names such as `Anchor Books/Doubleday`.
_VALUES_PER_ODD_NAME = 100
_GAP_OR_REGION = ("na", "n.a")
_WHOLE = re.compile(r"^(-?\d+)\.0+$")
# A label such as `a,b` that is rarer than this is a typo, and not how the table writes several values.
_ROWS_PER_JOINED_LABEL = 1_000


def list_separator(asked: str | None) -> str:
    return SPELLED_OUT.get(asked, asked) if asked else "|"


def split_cells(table: Table, column: str, options: TableOptions) -> pl.Series:
    """Each cell's values, trimmed. An empty cell has one empty value."""
    separator = list_separator(options.list_separator or _declared_separator(table, column))
    # A space inside a member of a real list, as in ['North America'], separates nothing.
    mark = "|" if separator == " " else separator
    texts = table.texts(column, mark).fill_null("")
    cells = _unbracketed(texts, mark)
    if separator == " " and table.cells[column].dtype != pl.List:
        cells = cells.zip_with(cells != texts, texts.str.replace_all(r"\s+", mark))
    values = cells.str.split(mark)
    if separator != "|":  # Else `N/A` or `not specified` would fall apart.
        whole = pl.lit(texts)
        values = pl.select(
            pl.when(is_no_label(whole)).then(pl.concat_list(whole)).otherwise(values)
        ).to_series()
    return values.list.eval(pl.element().str.strip_chars())


def slice_columns(table: Table, cuts: Sequence[str]) -> list[str]:
    """Those of a table's columns that the values of `--slice` name."""
    names = [name for text in cuts for name in ([text] if text in table.columns else text.split("+"))]
    return list(dict.fromkeys(filter(None, (find_column(table.columns, name.strip()) for name in names))))


@dataclass(frozen=True, eq=False)
class SlicedRows:
    """Pairs of a table's `rows` and the `numbers` of their slices in the `index`. -1 is for an empty cell."""

    index: SliceIndex
    rows: Ints
    numbers: Ints

    @classmethod
    def of(cls, table: Table, columns: Sequence[str], options: TableOptions | None = None) -> "SlicedRows":
        """With `options`, a cell may hold several values."""
        cells = pl.DataFrame({"row": np.arange(len(table))})
        for place, name in enumerate(columns):
            values = (split_cells(table, name, options) if options else table.texts(name)).gather(
                cells["row"]
            )
            cells = cells.with_columns(values.alias(str(place)))
            cells = cells.explode(str(place)) if options else cells
        keys = cells.select(
            pl.concat_str(pl.exclude("row").replace("", None), separator=BETWEEN_VALUES)
        ).to_series()
        written = keys.drop_nulls().unique(maintain_order=True)
        # Several spellings of one slice all find the same row.
        spellings = SliceIndex(list(columns), written.to_list())
        kept, numbers = np.unique(
            np.fromiter(map(spellings.row_of, spellings.keys), np.intp), return_inverse=True
        )
        index = SliceIndex(list(columns), written.gather(kept).to_list())
        return cls(index, cells["row"].to_numpy(), np.append(numbers, -1)[positions(keys, written)])


def provider_cells(table: Table, column: str, options: TableOptions) -> pl.Series:
    return split_cells(table, column, options).list.eval(provider_id(pl.element())).alias("provider")


def provider_id(text: pl.Expr) -> pl.Expr:
    """Empty for a word such as `Unknown`, which would else be one person behind many items."""
    return pl.when(_is_one_of(text, NO_PROVIDER)).then(pl.lit("")).otherwise(text.str.normalize("NFC"))


def is_no_label(text: pl.Expr) -> pl.Expr:
    return _is_one_of(text, NO_LABEL)


def _is_one_of(text: pl.Expr, pattern: str) -> pl.Expr:
    """`is_placeholder`, for a whole column."""
    lower = text.str.to_lowercase()
    words = lower.str.replace_all(MARKS, " ").str.strip_chars()
    return words.str.contains(pattern) | lower.str.contains(SPREADSHEET_ERROR)


def _declared_separator(table: Table, column: str) -> str | None:
    """RecBole separates tokens with spaces, unless it is set up otherwise."""
    if not column.endswith(TOKEN_SEQ) or (texts := table.texts(column)).str.contains(r"\||^\[").any():
        return None
    remedy = (
        f"Say what separates its values, as in {option('list_separator', quoted(','))} or "
        f"{option('list_separator', 'space')}."
    )
    table.refuse(texts.str.contains("[,;]"), column, remedy)
    return "space"


def _unbracketed(texts: pl.Series, separator: str) -> pl.Series:
    """`['a', 'b']` and `[1, 2]` as `a|b` and `1|2`."""
    if not texts.str.contains(r"^[\[({]").any():
        return texts
    printed = texts.filter(texts.str.contains(_PRINTED_LIST)).unique()
    if len(printed):
        joined = [separator.join(map(_unquoted, re.findall(_MEMBER, cell))) for cell in printed]
        texts = texts.replace(printed, joined)
    # Bare members are a list only if the whole column agrees: `[18, 25]` is as likely a range of ages.
    bare = texts.filter(texts != "")
    if bare.str.contains(r"^\[[^\[\]]*\]$").all() and (bare.str.count_matches(",") != 1).any():
        return texts.str.strip_chars("[]").str.split(",").list.join(separator)
    return texts


def _unquoted(member: str) -> str:
    if member[0] not in "'\"":
        return ""
    with suppress(ValueError):
        return str(json.loads(member))
    return re.sub(r"\\(.)", r"\1", member[1:-1])


def joined_values(cells: pl.Series, known: pl.Series, are_labels: bool) -> dict[str, str]:
    """The values that seem to be several joined together, each with its separator.

    `cells` hold lists of values, and `known` are all the distinct labels or providers.
    """
    # A table that has lists already would have used them for `Simon & Garfunkel`.
    has_lists = (cells.list.len() > 1).any()
    marks = [*_PUNCTUATION] if has_lists else [*_PUNCTUATION, *_CONJUNCTIONS]
    if are_labels and not has_lists:
        marks.append(" ")
    left = known.filter(known.str.contains_any(marks))
    if left.is_empty():
        return {}
    left = left.filter(left.is_in(cells.explode().implode()))
    joined: dict[str, str] = {}
    for mark in (*marks, _SEVERAL_MARKS):
        found = _joined_by(mark, left, known, are_labels)
        joined |= dict.fromkeys(found, mark)
        left = left.filter(~left.is_in(found.implode()))
    return joined


def refuse_joined(
    table: Table, column: str, cells: pl.Series, joined: dict[str, str], noun: str, other: str | None = None
) -> None:
    """`other` is another column that `--list-separator` would split as well."""
    if not joined:
        return
    mark, *other_marks = set(joined.values())
    remedy = f"give {option('list_separator', 'space' if mark == ' ' else repr(mark))}"
    if other_marks or mark == _SEVERAL_MARKS or (other and _splits(table, other, column, mark)):
        remedy = "put | between them in the file, since no one separator fits the whole table"
    table.refuse(
        cells.list.eval(pl.element().is_in(list(joined))).list.any(),
        column,
        f"Its parts look like {noun}s too. If it names several {noun}s, {remedy}. If it is one {noun}, "
        f"give {option('list_separator', repr('|'))}.",
    )


def _joined_by(mark: str, values: pl.Series, known: pl.Series, are_labels: bool) -> pl.Series:
    """The values that this separator seems to join.

    A value is surely joined if each of its parts is also a value. It is likely joined if one part is, or
    occurs at several positions; these count only when there are many of them.
    """
    value, part = pl.col("value"), pl.col("part")
    marked = value.str.replace_all(_ANY_MARK, mark) if mark == _SEVERAL_MARKS else value
    parts = (
        values.to_frame("value")
        .with_columns(part=marked.str.split(mark))
        .filter(part.list.len() > 1)
        .with_columns(place=pl.int_ranges(part.list.len()))
        .explode("part", "place")
        .with_columns(part.str.strip_chars().str.to_lowercase())
        .filter(part != "")
        .with_columns(
            alone=part.is_in(known.str.to_lowercase().implode()),
            moves=pl.col("place").n_unique().over("part") > 1,
        )
    )
    # Full names and numbered ids, unlike the halves of `James, Henry`.
    are_whole = part.str.contains(r"\S \S|\d").all() & pl.lit(not are_labels)
    is_list_mark = mark == ";" or (are_labels and mark == ",")
    found = parts.group_by("value").agg(
        sure=pl.all("alone") & (pl.len() > 1),
        likely=(pl.col("alone") | pl.col("moves")).any() & (are_whole | is_list_mark),
    )
    are_many = _VALUES_PER_ODD_NAME * found["likely"].sum() > len(known)
    return found.filter(pl.col("sure") | (pl.col("likely") & are_many))["value"]


def _splits(table: Table, other: str, column: str, mark: str) -> bool:
    """Whether the separator would split another column too, and not into matching pairs."""
    in_column, in_other = (
        table.texts(name).str.count_matches(mark, literal=True) for name in (column, other)
    )
    return ((in_other > 0) & in_other.ne_missing(in_column)).any()


def read_labels(
    table: Table, by: Sequence[str], options: TableOptions, provider: str | None = None
) -> tuple[dict[str, pl.Series], list[str]]:
    """Each column's lists of group names, with null for a missing label, and notes for the user."""
    cells = {column: split_cells(table, column, options) for column in by}
    labels, notes = {}, []
    for column in by:
        merges = _merges(_for_column(options.merge, column, options))
        unknown = set(map(_key, _for_column(options.unknown, column, options)))
        groups = _groups(table, column, cells[column], unknown, merges)
        unmerged = [label for label in groups if _key(label) not in merges or label.isalnum()]
        if options.list_separator is None and (
            joined := joined_values(cells[column], pl.Series(unmerged, dtype=pl.String), are_labels=True)
        ):
            rows = int(cells[column].explode().is_in(list(joined)).sum())
            if rows * _ROWS_PER_JOINED_LABEL > len(table):
                refuse_joined(table, column, cells[column], joined, "group", provider)
            groups = {label: group for label, group in groups.items() if label not in joined}
            notes.append(
                f"{table.name} has {sample(sorted(joined), 3)} in {count(rows, 'row')}. That may be one "
                f"group or several, so it counts for none. {option('merge', 'OLD=NEW')} or "
                f"{option('list_separator')} says which."
            )
        if len(set(groups.values())) > MAX_GROUPS:
            raise _too_many(table, column, list(dict.fromkeys(groups.values())))
        named = pl.element().replace_strict(groups, default=None, return_dtype=pl.String)
        labels[column] = cells[column].list.eval(named)
    return labels, notes


def _groups(
    table: Table, column: str, cells: pl.Series, unknown: set[str], merges: dict[str, str]
) -> dict[str, str]:
    """The group of each label that has one."""
    typed = cells.explode().unique(maintain_order=True)
    if len(typed) > 20 * MAX_GROUPS + len(merges) + len(unknown):
        raise _too_many(table, column, typed)

    numbers = typed.filter(typed != "").cast(pl.Float64, strict=False)
    if not numbers.has_nulls() and numbers.is_between(0, 1).all() and (numbers % 1 > 0).any():
        raise OptionError(
            f"{table.name}: {table.called(column)} holds shares, such as {sample(numbers, 3)}, and not "
            f"labels. Give one such column for every group, as in {option('by', 'A,B')}."
        )

    for label in typed:
        if (key := _key(label)) in _GAP_OR_REGION and key not in unknown and key not in merges:
            remedy = (
                f"Give {option('unknown', label)}, or {option('merge', quoted(label + '=North America'))}."
            )
            table.refuse(cells.list.contains(label), column, f"{label} may be a gap or a region. {remedy}")
    # Merges do not chain, so that a=b with b=a swaps two labels.
    known = (label for label in typed if _key(label) not in unknown)
    merged = {label: merges.get(_key(label), _normalized(label)) for label in known}
    no_group = _no_labels(merged.values()) | unknown
    spellings = {label: name for label, name in merged.items() if _key(name) not in no_group}
    # pandas writes whole numbers as 1.0 once their column has a gap.
    if not any(re.fullmatch(r"-?\d*\.\d*[1-9]\d*", name) for name in spellings.values()):
        spellings = {label: _WHOLE.sub(r"\1", name) for label, name in spellings.items()}

    names = {_key(name): name for name in [*sorted(spellings.values(), key=_spelling_rank), *merges.values()]}
    return {label: names[_key(name)] for label, name in spellings.items()}


def _no_labels(labels: Iterable[str]) -> set[str]:
    """The keys of the labels that mean "missing"."""
    texts = pl.DataFrame({"text": list(labels)}, {"text": pl.String})
    return set(map(_key, texts.filter(is_no_label(pl.col("text").str.normalize("NFKC")))["text"]))


def _normalized(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", label).split())


def _key(label: str) -> str:
    plain = unicodedata.normalize("NFKC", label).replace("\u2019", "'")
    return _WHOLE.sub(r"\1", label_key(_normalized(plain))).rstrip(".")


def _spelling_rank(name: str) -> tuple[bool, int, str]:
    """Picks which of a group's spellings names it, whatever the order of the rows."""
    return unicodedata.is_normalized("NFKC", name), -len(name), name


def _scope(text: str, options: TableOptions) -> tuple[str | None, str]:
    """Split `gender:0` into the attribute's key and the label. The key is None if it applies to all."""
    names = {name_key(part) for by in each(options.by) for part in by.split(INTERSECTION)}
    name, colon, rest = text.partition(":")
    return (name_key(name), rest) if colon and len(names) > 1 and name_key(name) in names else (None, text)


def _for_column(texts: Iterable[str], column: str, options: TableOptions) -> list[str]:
    scoped = (_scope(text, options) for text in texts)
    return [rest for key, rest in scoped if key in (None, name_key(column))]


def _merges(texts: Iterable[str]) -> dict[str, str]:
    merges: dict[str, str] = {}
    for text in texts:
        old, equals, new = text.partition("=")
        if not equals:
            raise OptionError(f"{option('merge')} takes OLD=NEW, not {quoted(text)}.")
        if merges.setdefault(_key(old), _normalized(new)) != _normalized(new):
            raise OptionError(f"{option('merge')} gives {quoted(old)} two new names.")
    return merges


def _too_many(table: Table, column: str, labels: pl.Series | list[str]) -> InputError:
    return InputError(
        f"{table.name}: {table.called(column)} has {len(labels):,} distinct values, such as "
        f"{sample(labels, 3)}, and the limit is {MAX_GROUPS} groups. It is probably the wrong column: "
        f"choose another with {option('by')}."
    )


def refuse_unmatched_options(columns: Sequence[tuple[Table, str]], options: TableOptions) -> None:
    """A mistyped `--unknown` or `--merge` would leave the label that it was meant for as a group."""
    asked = [("unknown", text) for text in options.unknown]
    asked += [("merge", text.partition("=")[0]) for text in options.merge]
    if not asked:
        return
    labels = [set(map(_key, split_cells(table, name, options).explode().unique())) for table, name in columns]
    for name, text in asked:
        scope, label = _scope(text, options)
        meant = [place for place, (_, column) in enumerate(columns) if scope in (None, name_key(column))]
        keys = {key for place in meant for key in labels[place]}
        # Naming a word such as "unknown" is harmless, even if this table does not have it yet.
        if _key(label) not in {*keys, *_no_labels([label]), *_GAP_OR_REGION}:
            tables = " or ".join(dict.fromkeys(table.name for table, _ in columns))
            raise OptionError(
                f"{option(name)} names {quoted(text)}, which is no label in {tables}."
                f"{suggestion(_key(label), keys)} Its labels are {sample(sorted(keys - {''}), 12)}. "
                "Correct the option, or leave it out."
            )
