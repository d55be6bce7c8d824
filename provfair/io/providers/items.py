"""One table of items, in any of the four ways that it can give their groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from provfair.core.errors import InputError
from provfair.core.limits import MAX_GROUPS
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.io.ids.codes import Ids, union
from provfair.io.ids.match import Match
from provfair.io.providers.by import Wanted
from provfair.io.providers.cells import provider_cells, provider_id
from provfair.io.providers.checks import check_ids, refuse_blended_labels, refuse_totals
from provfair.io.providers.columns import GroupColumns, joining_columns, only_group_column, provider_columns
from provfair.io.providers.counts import links_of, numeric_counts, provider_counts, provider_groups
from provfair.io.providers.joined import joined_values, refuse_joined
from provfair.io.providers.labels import read_labels
from provfair.io.providers.names import item_titles, provider_names
from provfair.io.providers.one_table import LabelledItems
from provfair.io.providers.table import Attribute, ItemTable
from provfair.io.tables.columns import Columns, by_position
from provfair.io.tables.names import Role


@dataclass(frozen=True, eq=False)
class Join:
    """A table of items beside one of attributes.

    Attributes:
        provider: the provider's column among the items, and `key` the same among the attributes.
        providers: each item row's list of providers, and `known` each attribute row's provider.
    """

    items: pl.Series
    provider: str
    key: str
    providers: pl.Series
    known: pl.Series
    links: pl.DataFrame
    match: Match

    @classmethod
    def of(cls, columns: Columns, attributes: Columns) -> "Join":
        _, items = _items(columns)
        provider, key = joining_columns(columns, attributes)
        known = pl.select(provider=provider_id(pl.lit(_keys(attributes, key, "provider")))).to_series()
        named = union(known.filter(known != ""))
        providers = _providers(columns, provider, named)
        links = links_of(items, providers)
        match = Match("provider", columns.table.name, Ids.of(links["provider"]), attributes.table.name, named)
        if match.misses_most_of_both:
            raise match.refusal()
        return cls(items, provider, key, providers, known, links, match)


def read_items(
    own: Wanted, attributes: Wanted | None, crosses: Sequence[Sequence[str]], is_secondary: bool
) -> ItemTable:
    """`crosses` are the parts of each intersection. A table `is_secondary` if another gives the providers."""
    return _with_attributes(own, attributes) if attributes else _alone(own, crosses, is_secondary)


def _alone(own: Wanted, crosses: Sequence[Sequence[str]], is_secondary: bool) -> ItemTable:
    columns, table = own.columns, own.columns.table
    item, items = _items(columns)
    possible = provider_columns(columns, has_groups=own.guesses or bool(own.attributes))
    if len(table.numbered) == 3:  # Column 2 is the provider, unless it names features.
        _settle_columns(own, item)
    provider = columns.assign(possible[0], "provider") if len(possible) == 1 else None
    _settle_columns(own, item)
    notes = []
    if len(possible) > 1 and not is_secondary:
        notes.append(
            f"The provider in {table.name} could be {sample(possible)}, so there are no metrics for "
            f"single providers. Say which with {option('column', 'provider=NAME')}."
        )
    providers = _providers(columns, provider) if provider else None
    links = None if providers is None else links_of(items, providers)
    labels, label_notes = read_labels(table, own.labels, columns.options, provider)
    rows = LabelledItems(table, items, labels)
    names = titles = None
    if provider and providers is not None:
        found = rows.with_providers(provider, providers, is_secondary)
        notes += [*label_notes, *rows.notes_on(found)]
        names, titles = provider_names(columns, provider, providers), item_titles(columns, items)
    else:
        found = rows.without_providers()
        notes += [*label_notes, *rows.check_unused_columns(columns, found, crosses)]
    found += _numbers(own, items)
    reports = (columns.report(notes=notes),)
    return ItemTable(table.name, union(items), tuple(found), links, names, reports, titles)


def _with_attributes(own: Wanted, attributes: Wanted) -> ItemTable:
    columns, table = own.columns, attributes.columns.table
    join = Join.of(columns, attributes.columns)
    _settle_columns(attributes, join.key)
    labels, notes = read_labels(table, attributes.labels, columns.options)
    remedy = f"Keep one, or if they mean the same, join them with {option('merge', 'OLD=NEW')}."
    one_each = join.known.reshape((-1, 1)).arr.to_list()
    found = []
    for name, cells in labels.items():
        groups = provider_groups(table, one_each, cells, remedy)
        found.append(Attribute(name, provider_counts(join.links, groups), groups))
    for shares in _numbers(attributes, join.known):
        # Sorted, because the order in which floats are added shows in their last digits.
        found.append(
            Attribute(
                shares.by, join.links.join(shares.counts, on="provider").sort("item", "provider", "group")
            )
        )

    _settle_columns(own, _column_of(columns, "item"))
    labels, own_notes = read_labels(columns.table, own.labels, columns.options, join.provider)
    rows = LabelledItems(columns.table, join.items, labels)
    of_items = rows.with_providers(join.provider, join.providers, is_secondary=True)
    found += [*of_items, *_numbers(own, join.items)]
    names = provider_names(attributes.columns, join.key, one_each)
    names = provider_names(columns, join.provider, join.providers) if names is None else names
    reports = (
        columns.report(notes=[*own_notes, *rows.notes_on(of_items)]),
        attributes.columns.report(join.match.summary(), notes=[*join.match.notes(), *notes]),
    )
    titles = item_titles(columns, join.items)
    return ItemTable(columns.table.name, union(join.items), tuple(found), join.links, names, reports, titles)


def _settle_columns(own: Wanted, key: str) -> None:
    """Guess the column of groups if need be, and check those of labels."""
    if own.guesses and not own.attributes and (only := only_group_column(own.columns)):
        own.attributes.append(GroupColumns((only,)))
    for name in own.labels:
        refuse_blended_labels(own.columns, key, name)


def _numbers(own: Wanted, ids: pl.Series) -> list[Attribute]:
    """The attributes that have a column of numbers for each group."""
    found = []
    for by in (by for by in own.attributes if by.are_numbers):
        counts = numeric_counts(own.columns.table, ids, list(by.names), own.columns.options.decimal)
        if (n_groups := counts["group"].n_unique()) > MAX_GROUPS:
            raise InputError(
                f"{option('by', quoted(by.by))} gives {n_groups:,} groups, and the limit is {MAX_GROUPS}. "
                "Name fewer columns."
            )
        found.append(Attribute(by.by, counts))
    return found


def _column_of(columns: Columns, role: Role) -> str:
    return next(name for name, own in columns.roles.items() if own == role)


def _items(columns: Columns) -> tuple[str, pl.Series]:
    item = columns.required("item", by_position(columns.table, "item").get("item"))
    return item, _keys(columns, item, "item")


def _keys(columns: Columns, column: str, role: Role) -> pl.Series:
    """The ids that a table describes, one in each row."""
    table = columns.table
    ids = table.texts(column).alias(role)
    table.refuse(ids.is_null(), column, f"Every row needs its {role}: fill it in, or remove the row.")
    check_ids(columns, column, role)
    refuse_totals(table, column)
    return ids


def _providers(columns: Columns, column: str, named: pl.Series | None = None) -> pl.Series:
    """Each row's list of providers. `named` are those in the table of attributes."""
    table, options = columns.table, columns.options
    cells = provider_cells(table, column, options)
    if options.list_separator is None:
        known = union(cells.explode(), *([] if named is None else [named]))
        refuse_joined(table, column, cells, joined_values(cells, known, are_labels=False), "provider")
    check_ids(columns, column, "provider")
    return cells
