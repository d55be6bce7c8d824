"""The tables in `--providers` and `--attributes`, read together and told apart."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_ATTRIBUTES
from provfair.core.options import each
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.constraints import PROVIDER
from provfair.data.groups import is_popularity, label_key
from provfair.io.providers.columns import Wanted, assign_attributes, in_several_tables, no_group_column
from provfair.io.providers.items import Join, read_classes, read_items
from provfair.io.providers.labels import refuse_unmatched_options
from provfair.io.providers.table import ItemTable, ProviderTable
from provfair.io.tables.columns import Columns
from provfair.io.tables.names import find_column, name_key, name_match
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import read_table

CLASSES = "max-per"
"""The role of a column that only a quota uses."""


def read_providers(options: TableOptions, known: Collection[str] = ()) -> ProviderTable | None:
    """None without `--providers`. `known` are the attributes of the run that the tables are for."""
    if not (sources := each(options.providers)):
        if unused := options.given("attributes", "unknown", "merge", "list_separator"):
            raise OptionError(f"{option(unused[0])} needs {option('providers', 'FILE')}, the table of items.")
        return None
    if len(sources) > MAX_ATTRIBUTES:
        raise OptionError(
            f"{option('providers')} names {len(sources)} tables, and the most is {MAX_ATTRIBUTES}."
        )
    tables = [Columns(read_table(source, options), "providers", options) for source in sources]
    if options.attributes is not None:
        tables.append(Columns(read_table(options.attributes, options, "attributes"), "attributes", options))
    if options.class_columns:
        # A quota takes no role from its column, unless the tables make sense only once that column is set
        # aside.
        with suppress(InputError, OptionError):
            return _interpreted(
                [Columns(table.table, table.kind, options) for table in tables], options, known
            )
        for columns, column in _class_columns(tables, options).values():
            columns.assign(column, CLASSES)
    return _interpreted(tables, options, known)


def _interpreted(given: Sequence[Columns], options: TableOptions, known: Collection[str]) -> ProviderTable:
    every, joined = list(map(Wanted, given)), None
    of_items = every if options.attributes is None else every[:-1]
    if options.attributes is not None:
        joined = _joined_table(of_items, given[-1])
    asked = assign_attributes(options.by, every, joined, known)
    for wanted in every:
        wanted.guesses = not asked and wanted is not joined

    tables, has_providers = [], joined is not None
    for wanted in of_items:
        crosses = [parts for parts in asked if len(parts) > 1]
        tables.append(read_items(wanted, every[-1] if wanted is joined else None, crosses, has_providers))
        has_providers = has_providers or tables[-1].links is not None
    asked = asked or _guessed(every)
    if not asked:
        is_of_use = bool(_class_columns(given, options)) or (has_providers and not joined)
        if not is_of_use or options.given("unknown", "merge", "credit"):
            raise no_group_column(every[-1].columns)
        tables = [
            _noted(table, f"No column of {table.name} looks like groups, so it gives only the providers.")
            if table.links is not None
            else table
            for table in tables
        ]
    _refuse_idle_options(options, every)
    main = (
        tables[of_items.index(joined)] if joined else next((t for t in tables if t.links is not None), None)
    )
    classes = {
        name: read_classes(columns, column, main.links if main else None)
        for name, (columns, column) in _class_columns(given, options).items()
    }
    return ProviderTable(
        tuple(_beside(table, main, len(tables) > 1) for table in tables), tuple(asked), classes
    )


def _class_columns(tables: Sequence[Columns], options: TableOptions) -> dict[str, tuple[Columns, str]]:
    """Each quota's table and column. One that no table has may still be an attribute of the run."""
    found = {}
    for name in (name for name in options.class_columns if name != PROVIDER):
        homes = [(table, column) for table in tables if (column := find_column(table.table.columns, name))]
        of_items = [table.table.name for table, _ in homes if table.kind == "providers"]
        if len(of_items) > 1:
            raise OptionError(
                f"{option('max_per')} names {quoted(name)}, which is a column of "
                f"{' and of '.join(of_items)}. Rename one."
            )
        if homes:
            found[name] = homes[0]
    return found


def refuse_by_without_table(options: TableOptions) -> None:
    for by in each(options.by) if options.providers is None else ():
        if not is_popularity(by):
            raise OptionError(
                f"{option('by', quoted(by))} needs {option('providers', 'FILE')}, the table with that column."
            )


def _joined_table(tables: Sequence[Wanted], attributes: Columns) -> Wanted:
    """The table of items whose providers are those of `attributes`."""
    if len(tables) == 1:
        return tables[0]
    keys = set(map(name_key, attributes.free))

    def likeness(wanted: Wanted) -> tuple[bool, bool]:
        possible = wanted.columns.chosen("provider") or [
            name for name in wanted.columns.free if name_match(name, "provider")
        ]
        return not keys.isdisjoint(map(name_key, possible)), bool(possible)

    def joining(ranked: Sequence[Wanted]) -> Iterator[Wanted]:
        for wanted in ranked:
            with suppress(InputError, OptionError):
                Join.of(*(replace(c, roles={}, applied=set()) for c in (wanted.columns, attributes)))
                yield wanted

    ranked = sorted(tables, key=likeness, reverse=True)
    best = [wanted for wanted in ranked if likeness(wanted) == likeness(ranked[0])]
    # If no table joins, return the likeliest one, so that reading it raises the reason.
    return best[0] if len(best) == 1 and any(likeness(best[0])) else next(joining(best), best[0])


def _guessed(tables: Sequence[Wanted]) -> list[tuple[str, ...]]:
    """Each table's only possible attribute."""
    having = [wanted for wanted in tables if wanted.attributes]
    names = [wanted.attributes[0].by for wanted in having]
    for name in names:
        if (
            len(
                alike := [
                    wanted for wanted in having if label_key(wanted.attributes[0].by) == label_key(name)
                ]
            )
            > 1
        ):
            raise in_several_tables(name, alike)
    return [(name,) for name in names]


def _refuse_idle_options(options: TableOptions, tables: Sequence[Wanted]) -> None:
    if labels := [(wanted.table, name) for wanted in tables for name in wanted.labels]:
        refuse_unmatched_options(labels, options)
    elif (numbers := [a.by for wanted in tables for a in wanted.attributes]) and (
        unused := options.given("unknown", "merge")
    ):
        raise OptionError(
            f"{option(unused[0])} is for labels, and {option('by', quoted(numbers[0]))} names columns of "
            "numbers."
        )


def _beside(table: ItemTable, main: ItemTable | None, has_others: bool) -> ItemTable:
    """Only the `main` table keeps its providers. Labels of other providers go to their items."""
    if table is main or not has_others:
        return table
    notes, attributes = [], table.attributes
    if (
        main
        and main.links is not None
        and table.links is not None
        and not _link_alike(table.links, main.links)
    ):
        attributes = tuple(replace(attribute, of_providers=None) for attribute in attributes)
        notes.append(f"{table.name} has other providers than {main.name}. Only those of {main.name} count.")
    if not attributes:
        notes.append(f"No attribute is taken from {table.name}, so it only adds its items to the catalog.")
    return replace(_noted(table, *notes), attributes=attributes, links=None, names=None)


def _noted(table: ItemTable, *notes: str) -> ItemTable:
    first, *rest = table.reports
    return replace(table, reports=(replace(first, notes=(*first.notes, *notes)), *rest))


def _link_alike(one: pl.DataFrame, other: pl.DataFrame) -> bool:
    """Whether the items that both have are linked to the same providers."""
    one, other = (
        links.join(other_links, on="item", how="semi").sort("item", "provider")
        for links, other_links in ((one, other), (other, one))
    )
    return one.equals(other) and not one.is_empty()
