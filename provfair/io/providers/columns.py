"""Which columns of the provider tables hold the ids, the names and the groups, and whether they fit."""

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import polars as pl

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import quoted, sample, suggestion
from provfair.data.catalog import names_in, parts_of
from provfair.data.groups import INTERSECTION, POPULARITY, is_popularity, label_key
from provfair.io.providers.labels import SlicedRows, is_no_label, read_labels, slice_columns, split_cells
from provfair.io.tables import where
from provfair.io.tables.cells import are_numbers
from provfair.io.tables.columns import Columns, is_property
from provfair.io.tables.names import (
    Match,
    Role,
    find_column,
    is_identifier,
    is_total,
    name_key,
    name_match,
    words_of,
)
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import RECIPES, Table

GROUPS = "groups"
_NAMES = ("name", "fullname", "displayname")
_ABOUT_PROVIDER = re.compile(r"(is|has|n|num|number|count|total|best|top) .*")
_ATTRIBUTE = re.compile(
    r"(.* )?(gender|sex|age|race|ethnicity|nationality|country|continent|region|language|genre|category"
    r"|tier|type|class|status|size|level|group|code|id)"
)
_GROUP = re.compile(
    r"\b(f|m|(fe)?males?|(wo)?m[ae]n|m(in|aj)ority|head|tail|n|num|count|share|pct|percent)\b"
)
_FLAG_OR_COUNT = r"(?i)^(\d\d?(\.0)?|true|false|yes|no|[tfyn])$"
_FEW_VALUES = 10


@dataclass(frozen=True)
class GroupColumns:
    """An attribute's columns: one of labels, or one of numbers for each group."""

    names: tuple[str, ...]

    @property
    def are_numbers(self) -> bool:
        return len(self.names) > 1

    @property
    def by(self) -> str:
        return ",".join(self.names)


def only_group_column(columns: Columns) -> str | None:
    """The one column that could hold the groups, when `--by` is left out."""
    table = columns.table
    possible = [
        name
        for name in columns.free
        if not (is_identifier(name) or name_match(name, "provider") or is_popularity(name))
        and table.cells[name].null_count() < len(table)
    ]
    if not table.headed and len(table.columns) == 3 and columns.kind == "providers":
        possible = possible[-1:]
    sliced = slice_columns(table, columns.options.slice)
    possible = [name for name in possible if name not in sliced] or possible
    if len(possible) == 1:
        return columns.assign(possible[0], GROUPS)
    if possible:
        raise OptionError(
            f"Several columns of {table.name} could hold the groups: {sample(possible, 12)}. "
            + ("" if table.headed else f"{columns.listing()} ")
            + f"Choose with {option('by', 'COLUMN')}, once for each attribute, or take their intersections "
            f"with {option('by', 'A+B')}. "
            f"If each holds one group's shares or counts, give {option('by', 'A,B')}."
        )
    return None


def no_group_column(columns: Columns) -> OptionError:
    return OptionError(
        f"No column of {columns.table.name} looks like groups. {columns.listing()} Name one with "
        f"{option('by', 'COLUMN')}, give the providers' groups with {option('attributes', 'FILE')}, or use "
        f"{option('by', 'popularity')}."
    )


def provider_columns(columns: Columns, has_groups: bool) -> list[str]:
    """The columns that could be the provider, in a table that holds the groups as well."""
    table, usual = columns.table, None
    if not table.headed and (len(table.columns) > 2 or not has_groups):
        usual = "2" if len(table.columns) > 1 and not _labels_outnumber(table, columns.options) else None
    best = columns.candidates("provider", [usual])
    if columns.chosen("provider") is not None or not table.headed:
        return best
    # `director_name` is the same provider as `director_id`, but `studio` is another candidate.
    role_words = set(map(role_word, best))
    return best + [
        name for name in columns.free if name_match(name, "provider") and role_word(name) not in role_words
    ]


def joining_columns(items: Columns, attributes: Columns) -> tuple[str, str]:
    """The provider's column in the table of items, and in that of attributes."""
    if not (items.table.headed and attributes.table.headed):
        return _only_provider(items), _only_provider(attributes)
    keys = {name_key(name): name for name in attributes.free}
    shared = [name for name in items.free if name_key(name) in keys]
    candidates = items.candidates("provider", shared or items.free)
    candidates = [name for name in candidates if name in shared] or candidates
    column = items.assign(candidates[0], "provider") if len(candidates) == 1 else items.required("provider")

    others = attributes.candidates("provider")
    same = keys.get(name_key(column))
    if same and not attributes.applied:
        others = [same]
    elif others and "id" in keys and not attributes.applied and role_word(others[0]) != role_word(column):
        raise InputError(
            f"{attributes.table.name}: the provider could be {quoted(keys['id'])} or {quoted(others[0])}. "
            f"Say which with {option('column', 'attributes.provider=NAME')}."
        )
    others = others or [keys[key] for key in ("id", "name") if key in keys][:1]
    if len(others) != 1:
        return column, attributes.required("provider")
    return column, attributes.assign(others[0], "provider")


def role_word(name: str) -> str:
    """The word that makes a column a provider's, as `director` in `directorName`."""
    word = next((word for word in reversed(words_of(name)) if name_match(word, "provider")), name)
    return word.removesuffix("id").removesuffix("name").removesuffix("s")


def _only_provider(columns: Columns) -> str:
    if not columns.free:
        raise InputError(f"{columns.table.name} has no column for the provider. {columns.listing()}")
    return columns.required("provider", columns.free[0])


def _labels_outnumber(table: Table, options: TableOptions) -> bool:
    """As in MovieLens' movies.dat, whose second column is a title beside several genres."""
    second, last = (split_cells(table, name, options).list.len() for name in ("2", table.columns[-1]))
    return (last > second).any()


@dataclass(eq=False)
class Wanted:
    """A table, and the attributes to take from it. It `guesses` the attribute when `--by` is left out.

    `by_slice` has the columns of labels that depend on the slice, each with the slices of the rows.
    """

    columns: Columns
    attributes: list[GroupColumns] = field(default_factory=list)
    guesses: bool = False
    by_slice: dict[str, SlicedRows] = field(default_factory=dict)

    @property
    def table(self) -> Table:
        return self.columns.table

    @property
    def labels(self) -> list[str]:
        """Its columns of labels."""
        return [attribute.by for attribute in self.attributes if not attribute.are_numbers]

    def read_labels(
        self, provider: str | None = None
    ) -> tuple[dict[str, pl.Series], dict[str, pl.Series], list[str]]:
        """As `read_labels`: those that hold everywhere, those that depend on the slice, and notes."""
        labels, notes = read_labels(self.table, self.labels, self.columns.options, provider)
        by_slice = {name: labels.pop(name) for name in self.by_slice}
        return labels, by_slice, notes


def assign_attributes(
    by: str | Sequence[str] | None, tables: Sequence[Wanted], joined: Wanted | None, known: Collection[str]
) -> list[tuple[str, ...]]:
    """Find each attribute's columns, and return their names. Attributes `known` to the run need no table.

    A table of attributes comes last, and its column overrules one of the same name in the `joined` table.
    """
    of_run = {label_key(name): name for name in known}

    def is_known(name: str) -> bool:
        return label_key(name) in of_run or any(_columns_named(wanted.table, name) for wanted in tables)

    def assigned(name: str) -> str:
        if is_popularity(name):
            for wanted in tables:
                refuse_popularity_column(wanted.columns)
            return POPULARITY
        homes = {wanted: found for wanted in tables if (found := _columns_named(wanted.table, name))}
        if joined and tables[-1] in homes:
            homes.pop(joined, None)
        if len(homes) > 1:
            raise in_several_tables(name, list(homes))
        for wanted, found in homes.items():
            if found not in wanted.attributes:
                wanted.attributes.append(found)
            for column in found.names:
                wanted.columns.assign(column, GROUPS)
            return found.by
        if label_key(name) not in of_run:
            raise _no_column(name, [wanted.columns for wanted in tables], known)
        return of_run[label_key(name)]

    asked = (tuple(dict.fromkeys(map(assigned, parts_of(name, is_known)))) for name in names_in(by))
    return list(dict.fromkeys(asked))


def in_several_tables(name: str, tables: Sequence[Wanted]) -> OptionError:
    return OptionError(
        f"The groups by {quoted(name)} could be those of "
        f"{' or of '.join(wanted.table.name for wanted in tables)}. Give each table's column a name of its "
        "own, or leave out one of the tables."
    )


def _columns_named(table: Table, name: str) -> GroupColumns | None:
    """`a,b` means the column of that name if there is one, and else the numeric columns `a` and `b`."""
    is_one = label_key(name) in map(label_key, table.columns)
    found = []
    for piece in [name] if is_one else name.split(","):
        column = find_column(table.columns, piece.strip())
        # Punctuation is otherwise ignored, and `a+b` does not mean a column `a_b`.
        if column is None or (INTERSECTION in piece and label_key(piece) != label_key(column)):
            return None
        found.append(column)
    return GroupColumns(tuple(dict.fromkeys(found)))


def _no_column(name: str, tables: Sequence[Columns], known: Collection[str]) -> OptionError:
    pieces = name.split(",")
    lacking = [
        piece for piece in pieces if not any(_columns_named(columns.table, piece) for columns in tables)
    ]
    if not lacking:
        return OptionError(
            f"{option('by', 'A,B')} takes one column of numbers for each group, all from one table, and "
            f"{sample(pieces)} are in different ones. For several attributes, repeat {option('by')}."
        )
    names = [column for columns in tables for column in columns.table.columns]
    listings = [
        f"{columns.table.name}: {columns.listing()}" if len(tables) > 1 else columns.listing()
        for columns in tables
    ]
    of_run = [f"The run has groups by {sample(known, 12)}."] if known else []
    return OptionError(
        f"{option('by')} names {quoted(lacking[0])}, which is no column of "
        f"{' or '.join(columns.table.name for columns in tables)}.{suggestion(lacking[0], [*names, *known])} "
        + " ".join([*listings, *of_run])
    )


def provider_names(columns: Columns, key: str, providers: pl.Series) -> pl.DataFrame | None:
    """A frame of `provider` and `name`. `providers` has each row's providers, from the column `key`."""
    table = columns.table
    # `author` names an `author_id`, but is only another spelling of a `correct_author`.
    levels = (Match.PARTIAL, Match.EXACT) if name_match(key, "provider") is Match.ID else (Match.PARTIAL,)
    possible = [
        name
        for name in columns.free
        if name_match(name, "provider") in levels and role_word(name) == role_word(key)
    ]
    if columns.kind == "attributes":
        possible += [
            name
            for name in columns.free
            if name_key(name) in _NAMES or name_match(name, "provider") is Match.PARTIAL
        ]
    else:
        possible += [name for name in columns.free if _names_providers(table, name, key, providers)]
    if not possible or table.cells[possible[0]].dtype.base_type() not in (pl.String, pl.Categorical, pl.List):
        return None
    column = columns.assign(possible[0], "name")
    names = table.texts(column).reshape((-1, 1)).arr.to_list()
    if (has_several := providers.list.len() > 1).any():
        names = split_cells(table, column, columns.options).zip_with(has_several, names)
    return (
        pl.DataFrame({"provider": providers, "name": names})
        .filter(pl.col("provider").list.len() == pl.col("name").list.len())
        .explode("provider", "name")
        .filter(pl.col("name") != "")
        .group_by("provider")
        .agg(pl.min("name"))  # The order of the rows must not decide between two spellings.
    )


def _names_providers(table: Table, column: str, key: str, providers: pl.Series) -> bool:
    """Among items, a bare `name` is the provider's only if all of each provider's rows agree on it."""
    if name_key(column) not in _NAMES or table.cells[column].dtype.is_nested():
        return False
    rows = pl.DataFrame({"provider": providers.list.join("|"), "name": table.texts(column)})
    rows = rows.filter(pl.col("provider") != "", pl.col("name") != "")
    n_providers = rows["provider"].n_unique()
    # With one row for each provider they always agree, so then it must follow the provider's column.
    has_evidence = n_providers < len(rows) or table.columns.index(column) == table.columns.index(key) + 1
    return has_evidence and rows.n_unique() == n_providers


def item_titles(columns: Columns, items: pl.Series) -> pl.DataFrame | None:
    """A frame of `item` and `title`. `items` has each row's item id."""
    table = columns.table
    for name in columns.free:
        is_title = name_key(name) == "title" or name_match(name, "item") is Match.PARTIAL
        if is_title and table.cells[name].dtype.base_type() in (pl.String, pl.Categorical):
            rows = pl.DataFrame({"item": items, "title": table.texts(name)})
            return rows.drop_nulls().group_by("item").agg(pl.min("title"))
    return None


def check_ids(columns: Columns, column: str, role: Role) -> None:
    """An id is not a constant, a fraction or a flag, unless the user named its column."""
    table = columns.table
    ids = table.texts(column).drop_nulls()
    if columns.chosen(role) or ids.is_empty():
        return
    numbers = ids.str.replace(r"^(\d),(\d+)$", "$1.$2").cast(pl.Float64, strict=False)
    if len(ids) > 2 and (ids == ids[0]).all():
        found = f"is {quoted(ids[0])} in every row"
    elif not numbers.has_nulls() and (fractions := numbers.fill_nan(0) % 1 > 0).any():
        found = f"holds fractions, such as {sample(ids.filter(fractions), 3)}"
    elif role == "provider" and _is_named(column, _ABOUT_PROVIDER) and _are_flags_or_counts(ids):
        found = f"holds flags or counts, such as {sample(ids.unique(maintain_order=True), 3)}"
    else:
        return
    is_optional = role == "provider" and columns.options.attributes is None
    or_none = f", or {option('column', 'provider=none')} if there is none" if is_optional else ""
    choice = f"{columns.kind}.{role}={'NAME' if table.headed else 'NUMBER'}"
    raise InputError(
        f"{table.name}: {table.called(column)} {found}, so it does not look like the {role}. "
        f"{columns.listing()} Name the {role}'s column, even if it is this one, with "
        f"{option('column', choice)}{or_none}."
    )


def refuse_totals(table: Table, key: str) -> None:
    """The reader drops a final row of totals from text tables. Any other would count as an id."""
    ids = table.texts(key)
    for row in ids.str.contains(r"(?i)^(grand )?(totals?|sum):?$").arg_true():
        cells = {name: table.texts(name) for name in table.columns if name != key}
        filled = {name: texts[row] for name, texts in cells.items() if texts[row] is not None}
        if is_total([ids[row], *filled.values()]) and any(
            (cells[n] == v).sum() == 1 for n, v in filled.items()
        ):
            raise InputError(f"{table.place(row)} looks like a row of totals. Remove it.")


def refuse_popularity_column(columns: Columns) -> None:
    """`by=popularity` is ambiguous if a column of that name holds categories, and not a score like TMDB's."""
    table = columns.table
    if not (column := find_column(table.columns, POPULARITY)):
        return
    values = table.texts(column).drop_nulls()
    if len(values) and (not are_numbers(table, column) or _are_flags_or_counts(values)):
        raise OptionError(
            f"{option('by', 'popularity')} could mean the column {quoted(column)} of {table.name}, or the "
            f"head and tail by training interactions. Rename the column. Then {option('by', 'NAME')} uses "
            f"it, and {option('by', 'popularity')} counts interactions."
        )


def slices_of_labels(columns: Columns, key: str, by: str) -> SlicedRows | None:
    """The slices of the rows, if an id's labels differ by columns that the lists are sliced by."""
    table, roles = columns.table, columns.roles
    names = [
        name for name in slice_columns(table, columns.options.slice) if roles.get(name, "slice") == "slice"
    ]
    if not names:
        return None
    sliced = SlicedRows.of(table, names, columns.options)
    owners = {role: table.texts(name) for name, role in roles.items() if role == "provider"}
    rows = pl.DataFrame({"id": table.texts(key), "label": table.texts(by).str.to_lowercase(), **owners})[
        sliced.rows
    ]
    rows = (
        rows.with_columns(value=sliced.numbers).filter(~is_no_label(pl.col("label").fill_null(""))).unique()
    )

    def differ(owner: str) -> bool:
        sets = rows.group_by(owner, "value").agg(pl.col("label").unique().sort())
        return bool(sets.n_unique([owner, "label"]) > sets[owner].n_unique())

    # A director's own country is no market, even if the lists are sliced by their users' country.
    is_of_providers = bool(owners) and rows.n_unique(["provider", "value"]) == rows["provider"].n_unique()
    if not (owners and differ("provider")) and (
        not differ("id") or _is_detail(rows, names[0], is_of_providers)
    ):
        return None
    for name in names:
        columns.assign(name, "slice")
    return sliced


def refuse_blended_labels(columns: Columns, key: str, by: str) -> None:
    """Stop if an unused column, such as a market, a feature or a weight, tells an id's labels apart."""
    table, owner = columns.table, columns.roles[key]
    if not table.cells[key].is_duplicated().any():
        return
    has_provider = owner == "item" and "provider" in columns.roles.values()
    sliced = [table.texts(name).fill_null("") for name, role in columns.roles.items() if role == "slice"]
    labels = pl.select(id=pl.concat_str(table.texts(key), *sliced, separator=" in "), label=table.texts(by))
    n_labels, n_values = (pl.col(name).n_unique().over("id") for name in ("label", "value"))
    for name in (
        name for name in columns.free if not (name_match(name, "provider") or name in columns.reserved)
    ):
        rows = labels.with_columns(value=table.texts(name)).filter(
            ~is_no_label(pl.col("label").fill_null(""))
        )
        rows = rows.unique(maintain_order=True)
        mixed = rows.filter(pl.len().over("id") < n_labels * n_values)
        if len(mixed) and name not in table.tested and not _is_detail(rows, name, has_provider):
            first = mixed.filter(pl.col("id") == pl.first("id"))
            one = where.hint(columns.options.named(), name, where.ONE_VALUE)
            every = where.hint(columns.options.named(columns.kind), name, "IS NOT NULL")
            raise InputError(
                f"{table.name}: the {owner} {quoted(first['id'][0])} has the labels "
                f"{sample(first['label'], 3)} where {table.called(name)} is {sample(first['value'], 3)}, and "
                f"they would all count alike. If they depend on it, give {option('slice', quoted(name))}, or "
                f"measure one value at a time with {one}. If it is the provider, give "
                f"{option('column', 'provider=' + shlex.quote(name))}. If it holds features or weights, "
                f"pivot the table to one row for each {owner}. If the labels all hold at once, give {every}. "
                f"{RECIPES}"
            )


def refuse_coded_attributes(table: Table, by: list[str], numbers: pl.DataFrame) -> None:
    """`--by gender,region` on codes such as 1 and 2 would make two groups, named for the columns."""
    totals = numbers.sum_horizontal()
    totals = totals.filter(totals > 0)
    are_whole = all((column % 1 == 0).all() for column in numbers)
    if not are_whole or (totals == 1).all() or (totals == 100).all():
        return
    attributes = [name for name in by if _is_named(name, _ATTRIBUTE)]
    # `minority_group` and `majority_group` are groups of one attribute.
    is_one_family = all(words_of(name)[-1:] == ["group"] for name in by)
    are_groups = all(_GROUP.search(" ".join(words_of(name))) for name in by)
    in_every_group = (numbers.filter(numbers.sum_horizontal() > 0).min_horizontal() > 0).all()
    if not are_groups and (in_every_group or (2 * len(attributes) >= len(by) and not is_one_family)):
        raise OptionError(
            f"{table.name}: {sample(by)} look like attributes with numbers for labels, but "
            f"{option('by', 'A,B')} takes one column of shares or counts for each group. "
            f"{intersection_hint(by)} If they do count each group's providers, give them a header that says "
            "so, as in n_female."
        )


def intersection_hint(by: list[str]) -> str:
    joined = option("by", quoted("+".join(by)))
    return f"For the intersections of their labels, give {joined}; or repeat {option('by')} for each."


def _is_detail(rows: pl.DataFrame, name: str, has_provider: bool) -> bool:
    """Whether a column only says more about each label, as a film's country does about its continent.

    A market or a feature does not: most ids have a row for each of its values.
    """
    n_ids, n_values = rows["id"].n_unique(), rows["value"].n_unique()
    has_all_labels = rows.n_unique(["id", "label"]) == n_ids * rows["label"].n_unique()
    if rows.n_unique(["id", "value"]) > n_ids * max(n_values / 2, 1.5) or has_all_labels:
        return False
    is_finer = rows.n_unique(["value", "label"]) == n_values
    return has_provider or (is_finer and is_identifier(name)) or is_property(rows, "label", "value")


def _is_named(name: str, pattern: re.Pattern[str]) -> bool:
    return bool(pattern.fullmatch(" ".join(words_of(name))))


def _are_flags_or_counts(texts: pl.Series) -> bool:
    return texts.n_unique() <= _FEW_VALUES and texts.str.contains(_FLAG_OR_COUNT).all()
