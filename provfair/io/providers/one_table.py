"""Groups from labels in the table of items, with or without providers beside them."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import count, quoted
from provfair.io.providers.cells import list_separator, provider_cells
from provfair.io.providers.counts import links_of, provider_counts, provider_groups
from provfair.io.providers.table import Attribute
from provfair.io.tables.columns import Columns
from provfair.io.tables.names import fit
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table

_ITEM_LABELS = f"If the labels belong to the items, give {option('column', 'provider=none')}."
_ROWS_TRIED_FIRST = 1_000
# Missing labels that a provider's other rows would fill get only a note if they are rarer than this.
_ITEMS_PER_OPEN_GAP = 100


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
        """Labels that vary within a provider describe the items, if other labels show who the providers are.

        Those of another table do so when this one `is_secondary`. Labels also go to the items if a
        provider has the same several in every row, such as two citizenships.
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
        """What to say of the result of `with_providers`."""
        return [
            f"{self.table.called(own.by)} in {self.table.name} varies within a provider, so it labels "
            "the items."
            for own in attributes
            if own.of_providers is None
        ]

    def check_unused_columns(
        self, columns: Columns, found: Sequence[Attribute], crosses: Sequence[Sequence[str]]
    ) -> Iterator[str]:
        """Stop if a column that was not taken for the provider could be it, and would give other counts."""
        table, options = self.table, columns.options
        crossed = [own for parts in crosses if len(own := [p for p in parts if p in self.labels]) > 1]
        has_gaps = any(labels.explode().has_nulls() for labels in self.labels.values())
        counts_matter = options.credit == "provider" or bool(crossed) or self.items.is_duplicated().any()
        if not found or columns.chosen("provider") is not None or not (has_gaps or counts_matter):
            return
        for column in columns.free:
            if fit(column, "item") or not (counts_matter or _may_repeat(table, column, options)):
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
            pairs += [(own.counts, other.counts) for own, other in zip(found, others, strict=True)]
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
        labels = {name: each.head(rows) for name, each in self.labels.items()}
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

    product = reduce(both, (own.counts for own in alone if own.by in parts))
    groups = reduce(
        both, (own.of_providers for own in linked if own.by in parts and own.of_providers is not None)
    )
    return product.join(links, on="item", how="semi"), provider_counts(links, groups)


def _changed_items(one: pl.DataFrame, other: pl.DataFrame, whole_counts: bool) -> pl.Series:
    """The items whose parts differ, or with `whole_counts` their numbers of providers."""
    number = pl.col("count")
    part = number if whole_counts else number / number.sum().over("item")
    one, other = (
        each.group_by("item", "group").agg(number.sum()).with_columns(part) for each in (one, other)
    )
    both = one.join(other, on=["item", "group"], how="full", coalesce=True)
    return both.filter(number.ne_missing(pl.col("count_right")))["item"].unique().sort()
