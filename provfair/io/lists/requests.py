"""A block of users' rows split into their requests, and what holds for each list as a whole."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Bools, Ints, offsets_of, stable_argsort
from provfair.io.blocks.table import Block
from provfair.io.ids.codes import combined, first_rows
from provfair.io.lists.extras import SLICE
from provfair.io.lists.keys import RowsClashError
from provfair.io.lists.schema import KEY, PERSON, REQUEST, ListSchema


def split_into_lists(block: Block, schema: ListSchema) -> Block:
    """The block with a number for each list in place of each user. A user without rows keeps one number.

    An id needs to tell only one user's requests apart. They stay in order of first appearance.
    """
    if schema.keys.by_row:
        return _numbered(block, block.users, np.ones(len(block), np.int64))
    if not schema.keys.request:
        return block
    keys = block[KEY].view(np.uint64) if len(block) else np.empty(0, np.uint64)
    starts: Ints = np.flatnonzero(_changes(block.users) | _changes(keys))
    lengths = np.diff(starts, append=len(block))
    first = first_rows(pl.Series(combined(block.users[starts].astype(np.uint64), keys[starts])))
    if not (is_first := first == np.arange(len(first))).all():  # the rows of some requests are mixed
        rows = np.repeat(first, lengths)
        lengths = np.bincount(rows, minlength=len(first))[is_first]
        block = block.take(stable_argsort(rows))
        starts = offsets_of(lengths)[:-1]
    return _numbered(block, block.users[starts], lengths)


def _numbered(block: Block, users: Ints, lengths: Ints) -> Block:
    """`users` and `lengths` are those of each list."""
    n_lists = np.bincount(users, minlength=block.n_users)
    numbers = np.arange(len(users)) + np.cumsum(n_lists == 0)[users]
    owners = np.repeat(np.arange(block.n_users, dtype=np.int32), np.maximum(n_lists, 1))
    rows = np.repeat(numbers.astype(np.int32), lengths)
    return replace(block, n_users=len(owners), users=rows, owners=owners)


def _changes(values: NDArray[Any]) -> Bools:
    changes = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return changes


def list_facts(block: Block, schema: ListSchema) -> dict[str, NDArray[Any]]:
    """For each list of a split block, its `owner` and whatever its rows share. -1 is for none."""
    facts = {} if block.owners is None else {"owner": block.owners + np.int32(block.first_user)}
    shared = dict(_shared_columns(schema))
    starts = np.flatnonzero(is_start := _changes(block.users)) if shared else np.empty(0, np.intp)
    for name, column in shared.items():
        facts[name] = np.full(block.n_users, -1, np.int64 if name == KEY else np.int32)
        values = block[name]
        own = values[starts]
        if name not in (KEY, REQUEST) and (_changes(values) & ~is_start).any():
            own = _agreed(block, values, starts, name, column, schema)
        facts[name][block.users[starts]] = own
    return facts


def _shared_columns(schema: ListSchema) -> Iterator[tuple[str, str]]:
    """The stored name of each, with its name in the table."""
    keys, extras = schema.keys, schema.extras
    named: Mapping[str, str | None] = {
        KEY if extras.log else REQUEST: "+".join(keys.request),
        PERSON: keys.person,
        "day": extras.time,
        **{SLICE + name: name for name in extras.sliced},
    }
    return ((name, column) for name, column in named.items() if column)


def _agreed(block: Block, values: Ints, starts: Ints, name: str, column: str, schema: ListSchema) -> Ints:
    """A request that runs past midnight has the day of its first row. An empty cell has its list's value."""
    lengths = np.diff(starts, append=len(values))
    if name == "day":
        agreed: Ints = np.minimum.reduceat(values, starts)
        wrong = values - np.repeat(agreed, lengths) > int(schema.keys.has_requests)
    else:
        agreed = np.maximum.reduceat(values, starts)
        wrong = (values >= 0) & (values != np.repeat(agreed, lengths))
    if not wrong.any():
        return agreed
    keys, table, row = schema.keys, schema.source, int(wrong.argmax())
    if keys.events:
        raise RowsClashError(table.name)
    own = np.flatnonzero(block.users == block.users[row])
    other = own[values[own] == agreed[np.searchsorted(starts, own[0])]][0]
    if name == PERSON:
        remedy = f"Give {option('column', quoted(f'request={keys.user}'))} in place of naming it as the user"
    else:
        remedy = f"If they are separate lists, give {option('column', schema.split_by(column))}"
    raise InputError(
        f"{block.place(row, other)}: these rows of one list differ in {table.called(column)}. {remedy}."
    )
