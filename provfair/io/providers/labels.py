"""From labels as they were typed to the names of groups."""

import re
import unicodedata
from collections.abc import Iterable

import polars as pl

from provfair.data.groups import label_key
from provfair.errors import InputError, OptionError
from provfair.io.providers.cells import MISSING, split_cells
from provfair.io.table_options import TableOptions
from provfair.io.tables.table import Table
from provfair.limits import MAX_GROUPS
from provfair.text import count, quoted, sample, suggestion

_GAP_OR_REGION = "na"
_WHOLE = re.compile(r"^(-?\d+)\.0+$")
_OTHER_SEPARATORS = ",;/"
# Rarer than this, a label such as `a,b` is a stray, and not how the table writes several values.
_ROWS_PER_STRAY_LABEL = 1_000


def read_labels(table: Table, column: str, options: TableOptions) -> tuple[pl.Series, list[str]]:
    """Each cell's groups, with null for a value that is in none; and notes on options that did nothing."""
    cells = split_cells(table, column, options)
    typed = cells.explode().unique(maintain_order=True)
    merges, unknown = _merges(options), {_key(label) for label in options.unknown}
    if len(typed) > 20 * MAX_GROUPS + len(merges) + len(unknown):
        raise _too_many(table, column, typed)

    def refuse(label: str, problem: str) -> None:
        table.refuse(cells.list.contains(label), column, problem)

    numbers = typed.filter(typed != "").cast(pl.Float64, strict=False)
    if not numbers.has_nulls() and numbers.is_between(0, 1).all() and (numbers % 1 > 0).any():
        raise OptionError(
            f"{table.name}: {table.called(column)} holds shares, such as {sample(numbers, 3)}, and not "
            "labels. Give one such column for every group, as in --by A,B."
        )

    spellings: dict[str, str] = {}
    for label in typed:
        key = _key(label)
        if key == _GAP_OR_REGION and key not in unknown and key not in merges:
            refuse(label, "NA may be a gap or a region. Give --unknown NA, or --merge 'NA=North America'.")
        name = _merged(_tidy(label), merges)
        if key not in unknown and _key(name) not in MISSING | unknown:
            spellings[label] = name
    # pandas writes whole numbers as 1.0 once their column has a gap.
    if not any(re.fullmatch(r"-?\d*\.\d*[1-9]\d*", name) for name in spellings.values()):
        spellings = {label: _WHOLE.sub(r"\1", name) for label, name in spellings.items()}

    names = {_key(name): name for name in [*sorted(spellings.values(), key=_plainness), *merges.values()]}
    groups = {label: names[_key(name)] for label, name in spellings.items()}
    notes = _idle_options(table, typed, options)
    if options.list_separator is None and (joined := dict(_joined_labels(groups, merges))):
        label, mark = next(iter(joined.items()))
        rows = int(cells.explode().is_in(list(joined)).sum())
        if rows * _ROWS_PER_STRAY_LABEL > len(table):
            refuse(label, _joined_labels_problem(mark))
        notes.append(
            f"{table.name} has the label {quoted(label)} in {count(rows, 'row')}, taken as one group. "
            f"If it names several, give --list-separator '{mark}'."
        )
    if len(set(groups.values())) > MAX_GROUPS:
        raise _too_many(table, column, list(dict.fromkeys(groups.values())))
    named = pl.element().replace_strict(groups, default=None, return_dtype=pl.String)
    return cells.list.eval(named), notes


def _tidy(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", label).split())


def _key(label: str) -> str:
    plain = unicodedata.normalize("NFKC", label).replace("\u2019", "'")
    return _WHOLE.sub(r"\1", label_key(_tidy(plain))).rstrip(".")


def _plainness(name: str) -> tuple[bool, int, str]:
    """Of a group's spellings the plainest names it, so that the order of rows has no say."""
    return unicodedata.is_normalized("NFKC", name), -len(name), name


def _merges(options: TableOptions) -> dict[str, str]:
    merges: dict[str, str] = {}
    for text in options.merge:
        old, equals, new = text.partition("=")
        if not equals:
            raise OptionError(f"--merge takes OLD=NEW, not {quoted(text)}.")
        if merges.setdefault(_key(old), _tidy(new)) != _tidy(new):
            raise OptionError(f"--merge gives {quoted(old)} two new names.")
    return merges


def _merged(label: str, merges: dict[str, str]) -> str:
    """Merges do not chain, so that a=b with b=a swaps two labels."""
    return merges.get(_key(label), label)


def _joined_labels(groups: dict[str, str], merges: dict[str, str]) -> Iterable[tuple[str, str]]:
    """Labels such as `Canada,France` whose parts are labels too, with the mark that joins them."""
    keys = {_key(label) for label in groups}
    for label in groups:
        for mark in _OTHER_SEPARATORS:
            if mark in label and _key(label) not in merges and {*map(_key, label.split(mark))} <= keys:
                yield label, mark


def _joined_labels_problem(mark: str) -> str:
    return (
        f"Its parts are labels too. If it names several groups, give --list-separator '{mark}'. "
        "If it is one group, give --list-separator '|'."
    )


def _too_many(table: Table, column: str, labels: pl.Series | list[str]) -> InputError:
    return InputError(
        f"{table.name}: {table.called(column)} has {len(labels):,} distinct values, such as "
        f"{sample(labels, 3)}, and the limit is {MAX_GROUPS} groups. It is probably the wrong column: "
        "choose another with --by."
    )


def _idle_options(table: Table, typed: pl.Series, options: TableOptions) -> list[str]:
    keys = {_key(label) for label in typed}
    asked = [("--unknown", label) for label in options.unknown]
    asked += [("--merge", text.partition("=")[0]) for text in options.merge]
    return [
        f"{flag} names {quoted(label)}, which is no label in {table.name}.{suggestion(_key(label), keys)}"
        for flag, label in asked
        if _key(label) not in keys
    ]
