"""A stored table of lists to every user's ordered list, a block of users at a time."""

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_COMPARED
from provfair.core.progress import Progress, Update
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.data.ranked import Ranked, RankedBuilder
from provfair.data.run import Run
from provfair.io.blocks.read import ReadTable
from provfair.io.blocks.table import Block
from provfair.io.ids.codes import id_series, positions
from provfair.io.lists.ordering import ListOrderer, OrderCounts
from provfair.io.lists.repeats import RepeatChecker
from provfair.io.lists.rows import ListColumns, ListCounts
from provfair.runtime.storage import Storage


def read_ordered_lists(
    table: ReadTable[ListColumns, ListCounts],
    run: Run,
    storage: Storage,
    progress: Progress,
) -> dict[str, tuple[Ranked, OrderCounts]]:
    """The lists under the table's name, or those of each compared value, in the run's numbers."""
    columns, items = table.columns, table.stored.ids("item").distinct
    values = table.stored.ids("compare").distinct.to_list() if columns.compare else [""]
    if len(values) > MAX_COMPARED:
        raise OptionError(
            f"{option('compare')} names a column with {len(values):,} values, such as {sample(values, 3)}, "
            f"and the limit is {MAX_COMPARED}. If each value is one request, give "
            f"{option('column', 'user=NAME')} instead."
        )
    orderer = ListOrderer(
        columns,
        RepeatChecker(columns.columns, run.users, items),
        positions(items, id_series(run.catalog.items)),
        items.rank(descending=True).to_numpy() if columns.is_trec else None,
    )

    def ordered(block: Block) -> list[tuple[Ranked, OrderCounts]]:
        codes = block["compare"] if columns.compare else None
        return [
            orderer.lists(
                block if codes is None else block.take(codes == code),
                int(value not in table.counts.from_zero),
            )
            for code, value in enumerate(values)
        ]

    builders, totals = [RankedBuilder(storage) for _ in values], [OrderCounts()] * len(values)
    for done, results in enumerate(table.stored.map_blocks(ordered), 1):
        for code, (lists, counts) in enumerate(results):
            builders[code].append(lists)
            totals[code] += counts
        progress(Update("Ordering the lists", done))
    for value, counts in zip(values, totals, strict=True):
        orderer.refuse_if_not_ranks(counts)
        if counts.users == counts.empty_lists:
            raise InputError(f"{table.name} has nothing but padding for {quoted(value)}.")
    return {
        value or table.name: (builder.ranked(), own)
        for value, builder, own in zip(values, builders, totals, strict=True)
    }
