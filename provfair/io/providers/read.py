"""The tables in `--providers` and `--attributes`: one table of items, and then all of them together."""

import shlex
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import polars as pl

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_ATTRIBUTES, MAX_GROUPS
from provfair.core.options import each
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.data.constraints import PROVIDER
from provfair.data.groups import is_popularity, label_key
from provfair.io.ids import IdMatch, Ids, union
from provfair.io.providers.columns import (
    GroupColumns,
    Wanted,
    assign_attributes,
    check_ids,
    in_several_tables,
    intersection_hint,
    item_titles,
    joining_columns,
    no_group_column,
    only_group_column,
    provider_columns,
    provider_names,
    refuse_blended_labels,
    refuse_coded_attributes,
    refuse_totals,
    slices_of_labels,
)
from provfair.io.providers.labels import (
    is_no_label,
    joined_values,
    list_separator,
    provider_cells,
    provider_id,
    refuse_joined,
    refuse_unmatched_options,
    split_cells,
)
from provfair.io.providers.table import Attribute, ItemTable, ProviderTable
from provfair.io.tables.cells import read_numbers
from provfair.io.tables.columns import Columns, by_position
from provfair.io.tables.names import Role, find_column, name_key, name_match
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import read_table
from provfair.io.tables.table import RECIPES, Table

_ITEM_LABELS = f"If the labels belong to the items, give {option('column', 'provider=none')}."
_ROWS_TRIED_FIRST = 1_000
# If a provider's other rows would fill missing labels, that is an error above 1 item in 100, else a note.
_ITEMS_PER_OPEN_GAP = 100

CLASSES = "max-per"
"""The role of a column that only a quota uses."""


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
    match: IdMatch

    @classmethod
    def of(cls, columns: Columns, attributes: Columns) -> "Join":
        _, items = _items(columns)
        provider, key = joining_columns(columns, attributes)
        known = pl.select(provider=provider_id(pl.lit(_keys(attributes, key, "provider")))).to_series()
        named = union(known.filter(known != ""))
        providers = _providers(columns, provider, named)
        links = links_of(items, providers)
        match = IdMatch(
            "provider", columns.table.name, Ids.of(links["provider"]), attributes.table.name, named
        )
        if match.misses_most_of_both:
            raise match.refusal()
        return cls(items, provider, key, providers, known, links, match)


def read_items(
    wanted: Wanted, attributes: Wanted | None, crosses: Sequence[Sequence[str]], is_secondary: bool
) -> ItemTable:
    """`crosses` are the parts of each intersection. A table `is_secondary` if another gives the providers."""
    return _with_attributes(wanted, attributes) if attributes else _alone(wanted, crosses, is_secondary)


def _alone(wanted: Wanted, crosses: Sequence[Sequence[str]], is_secondary: bool) -> ItemTable:
    columns, table = wanted.columns, wanted.table
    item, items = _items(columns)
    possible = provider_columns(columns, has_groups=wanted.guesses or bool(wanted.attributes))
    if len(table.numbered) == 3:  # Column 2 is the provider, unless it names features.
        _settle_columns(wanted, item)
    provider = columns.assign(possible[0], "provider") if len(possible) == 1 else None
    _settle_columns(wanted, item)
    notes = []
    if len(possible) > 1 and not is_secondary:
        notes.append(
            f"The provider in {table.name} could be {sample(possible)}, so there are no metrics for "
            f"single providers. Say which with {option('column', 'provider=NAME')}."
        )
    providers = _providers(columns, provider) if provider else None
    links = None if providers is None else links_of(items, providers)
    labels, by_slice, label_notes = wanted.read_labels(provider)
    rows = LabelledItems(table, items, labels)
    names = titles = None
    if provider and providers is not None:
        found = rows.with_providers(provider, providers, is_secondary)
        notes += [*label_notes, *rows.notes_on(found)]
        names, titles = provider_names(columns, provider, providers), item_titles(columns, items)
    else:
        found = rows.without_providers()
        notes += [*label_notes, *rows.check_unused_columns(columns, found, crosses)]
    found += [*_numbers(wanted, items), *_in_slices(wanted, by_slice, _owners(items, providers))]
    _mark_class_columns(columns)
    reports = (columns.report(notes=notes),)
    return ItemTable(table.name, union(items), tuple(found), links, names, reports, titles)


def _with_attributes(wanted: Wanted, attributes: Wanted) -> ItemTable:
    columns, table = wanted.columns, attributes.table
    join = Join.of(columns, attributes.columns)
    _settle_columns(attributes, join.key)
    labels, by_slice, notes = attributes.read_labels()
    remedy = f"Keep one, or if they mean the same, join them with {option('merge', 'OLD=NEW')}."
    one_each = join.known.reshape((-1, 1)).arr.to_list()
    found = []
    for name, cells in labels.items():
        groups = provider_groups(table, one_each, cells, remedy)
        found.append(Attribute(name, provider_counts(join.links, groups), groups))
    for shares in _numbers(attributes, join.known):
        # Sorted, because the order in which floats are added shows in their last digits.
        counts = join.links.join(shares.counts, on="provider").sort("item", "provider", "group")
        found.append(Attribute(shares.by, counts))
    found += _in_slices(attributes, by_slice, join.known.to_frame(), join.links)

    _settle_columns(wanted, _column_of(columns, "item"))
    labels, by_slice, item_notes = wanted.read_labels(join.provider)
    rows = LabelledItems(columns.table, join.items, labels)
    of_items = rows.with_providers(join.provider, join.providers, is_secondary=True)
    found += [
        *of_items,
        *_numbers(wanted, join.items),
        *_in_slices(wanted, by_slice, _owners(join.items, join.providers)),
    ]
    names = provider_names(attributes.columns, join.key, one_each)
    names = provider_names(columns, join.provider, join.providers) if names is None else names
    _mark_class_columns(columns, attributes.columns)
    reports = (
        columns.report(notes=[*item_notes, *rows.notes_on(of_items)]),
        attributes.columns.report(join.match.summary(), notes=[*join.match.notes(), *notes]),
    )
    titles = item_titles(columns, join.items)
    return ItemTable(columns.table.name, union(join.items), tuple(found), join.links, names, reports, titles)


def read_classes(columns: Columns, column: str, links: pl.DataFrame | None) -> pl.DataFrame:
    """A row of `item` and `value` for each value in a column. `links` lead from providers to items."""
    table, options = columns.table, columns.options
    cells = split_cells(table, column, options)
    if options.list_separator is None:
        refuse_joined(
            table, column, cells, joined_values(cells, union(cells.explode()), are_labels=False), "value"
        )
    role: Role = "item" if columns.kind == "providers" else "provider"
    rows = pl.DataFrame({role: table.texts(_column_of(columns, role)), "value": cells}).explode("value")
    if role == "provider" and links is not None:
        rows = links.join(rows.with_columns(provider=provider_id(pl.col("provider"))), on="provider")
    values = rows["value"].unique().to_frame().filter(~is_no_label(pl.col("value")))["value"]
    keys = [label_key(unicodedata.normalize("NFC", value)) for value in values]
    return (
        rows.select(
            "item", pl.col("value").replace_strict(values, keys, default=None, return_dtype=pl.String)
        )
        .drop_nulls()
        .unique()
    )


def _settle_columns(wanted: Wanted, key: str) -> None:
    """Guess the column of groups if need be, and check those of labels."""
    if wanted.guesses and not wanted.attributes and (only := only_group_column(wanted.columns)):
        wanted.attributes.append(GroupColumns((only,)))
    for name in wanted.labels:
        if sliced := slices_of_labels(wanted.columns, key, name):
            wanted.by_slice[name] = sliced
        refuse_blended_labels(wanted.columns, key, name)


def _owners(items: pl.Series, providers: pl.Series | None) -> pl.DataFrame:
    return items.to_frame().with_columns(
        provider=pl.lit("" if providers is None else providers.list.join("|"))
    )


def _in_slices(
    wanted: Wanted, labels: Mapping[str, pl.Series], owners: pl.DataFrame, links: pl.DataFrame | None = None
) -> Iterator[Attribute]:
    """The attributes that depend on the slice. `owners` have each row's provider and, without `links`, its
    item.

    A row without a slice holds in every slice for which its item and provider have no row.
    """
    keys = ["item", "provider", "slice"]
    for name, cells in labels.items():
        sliced = wanted.by_slice[name]
        table = owners.with_columns(group=cells.list.drop_nulls())[sliced.rows].with_columns(
            slice=sliced.numbers
        )
        table = (table if links is None else links.join(table, on="provider")).filter(
            pl.col("group").list.len() > 0
        )
        general, named = table.filter(pl.col("slice") < 0).drop("slice"), table.filter(pl.col("slice") >= 0)
        spread = general.join(named.select("item", "slice").unique(), on="item").join(
            named, on=keys, how="anti"
        )
        table = pl.concat([table, spread], how="diagonal").unique().explode("group")
        yield Attribute(name, table.group_by("item", "slice", "group").len("count"), index=sliced.index)


def _numbers(wanted: Wanted, ids: pl.Series) -> list[Attribute]:
    """The attributes that have a column of numbers for each group."""
    found = []
    for by in (by for by in wanted.attributes if by.are_numbers):
        counts = numeric_counts(wanted.table, ids, list(by.names), wanted.columns.options.decimal)
        if (n_groups := counts["group"].n_unique()) > MAX_GROUPS:
            raise InputError(
                f"{option('by', quoted(by.by))} gives {n_groups:,} groups, and the limit is {MAX_GROUPS}. "
                "Name fewer columns."
            )
        found.append(Attribute(by.by, counts))
    return found


def _column_of(columns: Columns, role: Role) -> str:
    return next(name for name, assigned in columns.roles.items() if assigned == role)


def _items(columns: Columns) -> tuple[str, pl.Series]:
    of_providers = (
        f"If its rows are providers, give it as {option('attributes', 'FILE')}, and give "
        f"{option('providers')} a table of items and their providers."
    )
    otherwise = of_providers if columns.candidates("provider") else RECIPES
    item = columns.required("item", by_position(columns.table, "item").get("item"), otherwise)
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


@dataclass(frozen=True)
class LabelledItems:
    """Each row's item, and its list of labels in each column that `--by` names."""

    table: Table
    items: pl.Series
    labels: Mapping[str, pl.Series]

    def without_providers(self) -> list[Attribute]:
        """The attributes when the labels describe the items, and not their providers."""
        return [Attribute(name, _label_counts(self.items, labels)) for name, labels in self.labels.items()]

    def with_providers(
        self, column: str, providers: pl.Series, is_secondary: bool = False
    ) -> list[Attribute]:
        """The attributes when `column` holds the providers, who should have one label each.

        Labels that vary within a provider are an error, except in three cases where they describe the items:
        another label column fits the providers, the table `is_secondary`, or a provider has the same set of
        labels in every row, such as two citizenships.
        """
        groups, problems = {}, {}
        for name, labels in self.labels.items():
            try:
                groups[name] = self._provider_groups(column, providers, labels)
            except InputError as problem:
                problems[name] = problem
        for name, error in problems.items():
            is_plausible = groups or is_secondary or _has_one_set_each(providers, self.labels[name])
            if not is_plausible or not self._is_one_per_item(name):
                raise error

        def attribute(name: str, labels: pl.Series) -> Attribute:
            if name in problems:
                return Attribute(name, _label_counts(self.items, labels))
            alone = _label_counts(*_labels_without_provider(self.items, providers, labels))
            return Attribute(name, pl.concat([provider_counts(links, groups[name]), alone]), groups[name])

        links = links_of(self.items, providers) if groups else pl.DataFrame()
        return [attribute(name, labels) for name, labels in self.labels.items()]

    def notes_on(self, attributes: Sequence[Attribute]) -> list[str]:
        """A note for each attribute that `with_providers` gave to the items instead of the providers."""
        return [
            f"{self.table.called(attribute.by)} in {self.table.name} varies within a provider, so it labels "
            "the items."
            for attribute in attributes
            if attribute.of_providers is None
        ]

    def check_unused_columns(
        self, columns: Columns, found: Sequence[Attribute], crosses: Sequence[Sequence[str]]
    ) -> Iterator[str]:
        """Stop if a column that was not taken for the provider could be it, and would give other counts."""
        table, options = self.table, columns.options
        crossed = [
            labelled for parts in crosses if len(labelled := [p for p in parts if p in self.labels]) > 1
        ]
        has_gaps = any(labels.explode().has_nulls() for labels in self.labels.values())
        counts_matter = options.credit == "provider" or bool(crossed) or self.items.is_duplicated().any()
        if not found or columns.chosen("provider") is not None or not (has_gaps or counts_matter):
            return
        for column in columns.free:
            if name_match(column, "item") or not (counts_matter or _may_repeat(table, column, options)):
                continue
            try:
                # Most columns fail at once, with one value beside two labels.
                for rows in (self._head(_ROWS_TRIED_FIRST), self):
                    providers = provider_cells(rows.table, column, options)
                    others = rows.with_providers(column, providers)
            except InputError:
                continue
            if any(other.of_providers is None for other in others):
                continue
            links = links_of(self.items, providers)
            pairs = [_crossed_both_ways(parts, found, others, links) for parts in crossed]
            pairs += [
                (attribute.counts, other.counts) for attribute, other in zip(found, others, strict=True)
            ]
            for counts, other in pairs:
                if not len(changed := _changed_items(counts, other, options.credit == "provider")):
                    continue
                premise = f"{table.name}: if {table.called(column)} is the provider,"
                remedy = (
                    f"If it is, give {option('column', 'provider=' + shlex.quote(column))}. {_ITEM_LABELS}"
                )
                are_gaps = not changed.is_in(counts["item"].implode()).any()
                if not are_gaps or len(changed) * _ITEMS_PER_OPEN_GAP > self.items.n_unique():
                    raise InputError(
                        f"{premise} the groups of the item {quoted(changed[0])} change. {remedy}"
                    )
                yield f"{premise} its labels would fill the gaps of {count(len(changed), 'item')}. {remedy}"

    def _provider_groups(self, column: str, providers: pl.Series, labels: pl.Series) -> pl.DataFrame:
        n_providers, n_labels = providers.list.len(), labels.list.len()
        remedy = f"Fix the table if that is a mistake. {_ITEM_LABELS}"
        self.table.refuse(
            (n_providers > 1) & (n_labels > 1) & (n_providers != n_labels),
            column,
            f"The row has another number of labels than of providers. {remedy}",
        )
        return provider_groups(self.table, providers, labels, remedy)

    def _is_one_per_item(self, name: str) -> bool:
        rows = pl.DataFrame({"item": self.items, "labels": self.labels[name].list.join("|")})
        return not rows.filter(pl.col("labels") != "").unique()["item"].is_duplicated().any()

    def _head(self, rows: int) -> "LabelledItems":
        labels = {name: cells.head(rows) for name, cells in self.labels.items()}
        return LabelledItems(self.table.head(rows), self.items.head(rows), labels)


def _has_one_set_each(providers: pl.Series, labels: pl.Series) -> bool:
    """Whether every row has one provider at most, and a provider's rows agree on their labels."""
    sets = labels.list.drop_nulls().list.unique().list.sort().list.join("|")
    rows = pl.DataFrame({"provider": providers.list.first(), "labels": sets})
    labelled = rows.filter(pl.col("provider") != "", pl.col("labels") != "").unique()
    return bool((providers.list.len() <= 1).all()) and not labelled["provider"].is_duplicated().any()


def _label_counts(items: pl.Series, labels: pl.Series) -> pl.DataFrame:
    """A label counts as often as it occurs in a cell. Another row for the item does not add to that."""
    rows = pl.DataFrame({"item": items, "group": labels}).with_row_index("row")
    per_row = rows.explode("group").drop_nulls("group").group_by("row", "item", "group").len("count")
    return per_row.group_by("item", "group").agg(pl.max("count"))


def _labels_without_provider(
    items: pl.Series, providers: pl.Series, labels: pl.Series
) -> tuple[pl.Series, pl.Series]:
    """The items of rows that lack a provider, and the labels that are paired with none."""
    provider, group = pl.col("provider"), pl.col("group")
    gaps = provider.list.eval(pl.arg_where(pl.element() == ""))
    alone = provider.list.join("") == ""
    rows = (
        pl.DataFrame({"item": items, "provider": providers, "group": labels})
        .filter(provider.list.contains(""))
        .filter(alone | (provider.list.len() == group.list.len()))
        .with_columns(group=pl.when(alone).then(group).otherwise(group.list.gather(gaps, null_on_oob=True)))
    )
    return rows["item"], rows["group"]


def _may_repeat(table: Table, column: str, options: TableOptions) -> bool:
    """Only a provider with several rows can fill a gap."""
    texts = table.texts(column).drop_nulls()
    marks = ["|", "[", list_separator(options.list_separator)]
    return texts.is_duplicated().any() or texts.str.contains_any(marks).any()


def _crossed_both_ways(
    parts: Sequence[str], alone: Sequence[Attribute], linked: Sequence[Attribute], links: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The linked items' counts in an intersection: as a product, and provider by provider."""

    def both(one: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
        key = one.columns[0]
        counts = [pl.col("count") * pl.col("count_right")] if "count" in one.columns else []
        return one.join(other, on=key).select(
            key, pl.concat_str("group", "group_right", separator="+"), *counts
        )

    product = reduce(both, (attribute.counts for attribute in alone if attribute.by in parts))
    groups = reduce(
        both,
        (
            attribute.of_providers
            for attribute in linked
            if attribute.by in parts and attribute.of_providers is not None
        ),
    )
    return product.join(links, on="item", how="semi"), provider_counts(links, groups)


def _changed_items(one: pl.DataFrame, other: pl.DataFrame, whole_counts: bool) -> pl.Series:
    """The items whose parts differ, or with `whole_counts` their numbers of providers."""
    number = pl.col("count")
    part = number if whole_counts else number / number.sum().over("item")
    one, other = (
        counts.group_by("item", "group").agg(number.sum()).with_columns(part) for counts in (one, other)
    )
    both = one.join(other, on=["item", "group"], how="full", coalesce=True)
    return both.filter(number.ne_missing(pl.col("count_right")))["item"].unique().sort()


def links_of(items: pl.Series, providers: pl.Series) -> pl.DataFrame:
    """Distinct rows of `item` and `provider`."""
    links = pl.DataFrame([items, providers]).explode("provider")
    return links.filter(pl.col("provider") != "").unique(maintain_order=True)


def provider_groups(table: Table, providers: pl.Series, labels: pl.Series, remedy: str) -> pl.DataFrame:
    """`provider` and `group`, for each provider that has a label.

    Each row has a list of providers and one of labels, paired by position. A list of one is repeated.
    """
    rows = pl.DataFrame({"provider": providers, "group": labels, "line": table.lines})
    both = pl.col("provider", "group")
    pairs = (
        rows.with_columns(place=pl.int_ranges(pl.max_horizontal(both.list.len())))
        .explode("place")
        .select(both.list.get(pl.col("place") % both.list.len()), "line")
        .filter(pl.col("provider") != "", pl.col("group").is_not_null())
        .unique(["provider", "group"], keep="first", maintain_order=True)
    )
    if conflict := _first_conflict(pairs, "provider"):
        (provider, one, line), (_, other, other_line) = conflict
        raise InputError(
            f"{table.name}: the provider {quoted(provider)} is {quoted(one)} on {table.unit} {line} and "
            f"{quoted(other)} on {table.unit} {other_line}. A provider has one label. {remedy}"
        )
    return pairs.drop("line")


def provider_counts(links: pl.DataFrame, groups: pl.DataFrame) -> pl.DataFrame:
    return links.join(groups, on="provider").group_by("item", "group").len("count")


def numeric_counts(table: Table, ids: pl.Series, by: list[str], decimal: str | None) -> pl.DataFrame:
    """From one column of numbers for each group. `ids` are named `item` or `provider`, and stay so."""
    remedy = (
        f"With several columns in {option('by')}, each holds a group's share or number of providers, or is "
        "empty."
    )
    if_labels = f"{remedy} {intersection_hint(by)}"
    columns = [read_numbers(table, name, decimal, if_labels).fill_nan(None).fill_null(0) for name in by]
    for name, numbers in zip(by, columns, strict=True):
        table.refuse((numbers < 0) | numbers.is_infinite(), name, remedy)
    refuse_coded_attributes(table, by, pl.DataFrame(dict(zip(by, columns, strict=True))))
    rows = (
        ids.to_frame()
        .with_columns(count=pl.concat_list(columns), line=table.lines)
        .filter(pl.col("count").list.sum() > 0, pl.col(ids.name) != "")
        .unique([ids.name, "count"], keep="first", maintain_order=True)
    )
    if conflict := _first_conflict(rows, ids.name):
        (name, _, line), (_, _, other_line) = conflict
        raise InputError(
            f"{table.name}: the {ids.name} {quoted(name)} has different numbers on {table.unit}s {line} and "
            f"{other_line}. Give each {ids.name} one row."
        )
    cells = rows.select(ids.name, "count", group=pl.lit(by, pl.List(pl.String))).explode("count", "group")
    return cells.filter(pl.col("count") > 0)


def _first_conflict(rows: pl.DataFrame, key: str) -> list[tuple[Any, ...]]:
    """The first two rows that have the same key, if any do."""
    repeated = rows.filter(pl.col(key).is_duplicated())
    return repeated.filter(pl.col(key) == pl.first(key)).head(2).rows()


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
        # A quota does not change the groups: they are the run's, or else those that the tables give without
        # it.
        if not known:
            with suppress(InputError, OptionError):
                return _interpreted(
                    [Columns(table.table, table.kind, options) for table in tables], options, known
                )
        _mark_class_columns(*tables)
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
    for name in () if known else set(options.class_columns) - {PROVIDER, *_class_columns(given, options)}:
        given[0].named_by("max_per", name)
    classes = {
        name: read_classes(columns, column, main.links if main else None)
        for name, (columns, column) in _class_columns(given, options).items()
    }
    return ProviderTable(
        tuple(_beside(table, main, len(tables) > 1) for table in tables), tuple(asked), classes
    )


def _mark_class_columns(*tables: Columns) -> None:
    for columns in tables:
        for name in set(columns.options.class_columns) - {PROVIDER}:
            if column := find_column(columns.free, name):
                columns.assign(column, CLASSES)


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
