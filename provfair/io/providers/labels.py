"""From labels as they were typed to the names of groups."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import polars as pl

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_GROUPS
from provfair.core.options import each
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample, suggestion
from provfair.data.groups import INTERSECTION, label_key
from provfair.io.providers.cells import is_no_label, split_cells
from provfair.io.providers.joined import joined_values, refuse_joined
from provfair.io.tables.names import name_key
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table

_GAP_OR_REGION = ("na", "n.a")
_WHOLE = re.compile(r"^(-?\d+)\.0+$")
# A label such as `a,b` that is rarer than this is a typo, and not how the table writes several values.
_ROWS_PER_JOINED_LABEL = 1_000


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
    """Among several attributes, `gender:0` is the label 0 of one: its key, or None for all, and the rest."""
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
