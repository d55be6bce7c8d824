"""A stored table of lists to ordered lists, a block of users at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_COMPARED
from provfair.core.progress import Progress, Update
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.data.ranked import Ranked, RankedBuilder
from provfair.data.run import Run
from provfair.io.blocks.table import Block, StoredTable
from provfair.io.ids.codes import id_series, positions
from provfair.io.lists.ordering import ListOrderer, OrderCounts
from provfair.io.lists.repeats import RepeatChecker
from provfair.io.lists.requests import list_facts, split_into_lists
from provfair.io.lists.schema import ListSchema
from provfair.io.tables.read import ReadTable
from provfair.runtime.storage import ArrayBuilder, Storage


@dataclass(frozen=True, eq=False)
class OrderedLists:
    """Lists in the run's numbers, with their `list_facts`."""

    lists: Ranked
    counts: OrderCounts
    facts: Mapping[str, NDArray[Any]]


class _Builder:
    def __init__(self, storage: Storage) -> None:
        self._storage, self._lists, self._counts = storage, RankedBuilder(storage), OrderCounts()
        self._facts: dict[str, ArrayBuilder] = {}

    def append(self, block: OrderedLists) -> None:
        self._lists.append(block.lists)
        self._counts += block.counts
        for name, values in block.facts.items():
            self._facts.setdefault(name, ArrayBuilder(values.dtype, self._storage)).append(values)

    def finished(self) -> OrderedLists:
        facts = {name: builder.array() for name, builder in self._facts.items()}
        return OrderedLists(self._lists.ranked(), self._counts, facts)


def read_ordered_lists(
    table: ReadTable[ListSchema, StoredTable],
    run: Run,
    storage: Storage,
    progress: Progress,
) -> dict[str, OrderedLists]:
    """The lists under the table's name, or those of each compared value."""
    schema, items, total = table.schema, table.stored.ids("item").distinct, table.total
    values = table.stored.ids("compare").distinct.to_list() if schema.compare else [""]
    if len(values) > MAX_COMPARED:
        raise OptionError(
            f"{option('compare')} names a column with {len(values):,} values, such as {sample(values, 3)}, "
            f"and the limit is {MAX_COMPARED}. If each value is one request, give "
            f"{option('column', 'request=NAME')} instead."
        )
    orderer = ListOrderer(
        schema,
        RepeatChecker(schema, run.users, items),
        positions(items, id_series(run.catalog.items)),
        items.rank(descending=True).to_numpy() if schema.is_trec else None,
    )
    has_clicks, shares = (
        schema.extras.has_clicks(total),
        schema.clicks.shares(total) if schema.clicks else None,
    )

    def of_value(block: Block, value: str) -> OrderedLists:
        facts = list_facts(block := split_into_lists(block, schema), schema)
        lists, counts = orderer.lists(block, int(("from zero", value) not in total.firsts))
        pins, clicks = lists.pins if total.sums["pins"] else None, lists.clicks if has_clicks else None
        if shares is not None:  # Until now, each row has had the place of its clicks.
            clicks = shares[:0] if lists.clicks is None else shares.take(lists.clicks.astype(np.intp))
        return OrderedLists(replace(lists, pins=pins, clicks=clicks), counts, facts)

    def ordered(block: Block) -> list[OrderedLists]:
        codes = block["compare"] if schema.compare else None
        return [
            of_value(block if codes is None else block.take(codes == code), value)
            for code, value in enumerate(values)
        ]

    builders = [_Builder(storage) for _ in values]
    for done, results in enumerate(table.stored.map_blocks(ordered), 1):
        for builder, result in zip(builders, results, strict=True):
            builder.append(result)
        progress(Update("Ordering the lists", done))
    read = {value: builder.finished() for value, builder in zip(values, builders, strict=True)}
    for value, ordered_lists in read.items():
        orderer.refuse_if_not_ranks(counts := ordered_lists.counts)
        orderer.refuse_mixed_starts(counts, total.firsts.get(("from zero", value), ""))
        if counts.users == counts.empty_lists:
            raise InputError(f"{table.name} has nothing but padding for {quoted(value)}.")
    return {value or table.name: lists for value, lists in read.items()}
