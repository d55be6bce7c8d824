"""Which columns of the provider and attribute tables hold the providers and the groups."""

from dataclasses import dataclass

from provfair.core.errors import InputError, OptionError
from provfair.core.options import each
from provfair.core.spelling import option
from provfair.core.text import quoted, sample, suggestion
from provfair.data.groups import is_popularity, label_key
from provfair.io.providers.cells import split_cells
from provfair.io.providers.checks import refuse_long_layout
from provfair.io.providers.counts import INTERSECTION
from provfair.io.tables.columns import Columns, find_column
from provfair.io.tables.names import fit, is_identifier, name_key, words_of
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table

GROUPS = "groups"


@dataclass(frozen=True)
class GroupColumns:
    """Either columns of labels, whose intersections are the groups, or one numeric column per group."""

    names: list[str]
    are_numbers: bool = False

    @property
    def by(self) -> str | None:
        return ("," if self.are_numbers else INTERSECTION).join(self.names) or None


def named_group_columns(columns: Columns) -> GroupColumns:
    """What `--by` names. A column whose own name has a comma or a plus comes first."""
    table, by = columns.table, next(iter(each(columns.options.by)), None)
    if by is None or is_popularity(by):
        return GroupColumns([])
    mark = "," if "," in by else INTERSECTION
    is_one = label_key(by) in map(label_key, table.columns)
    found = []
    for name in [by] if is_one else by.split(mark):
        if (column := find_column(table, name.strip())) is None:
            raise OptionError(
                f"{option('by')} names {quoted(name)}, which is no column of "
                f"{table.name}.{suggestion(name, table.columns)} {columns.listing()}"
            )
        found.append(columns.assign(column, GROUPS))
    names = list(dict.fromkeys(found))
    return GroupColumns(names, mark == "," and len(names) > 1)


def group_columns(columns: Columns, key: str, by: GroupColumns) -> GroupColumns:
    """The columns that hold the groups: those that `by` names, or else the only possible one."""
    options = columns.options
    if not by.names and not is_popularity(options.by):
        by = GroupColumns([_only_group_column(columns)])
    if by.are_numbers and (unused := options.given("unknown", "merge")):
        raise OptionError(
            f"{option(unused[0])} is for labels, and {option('by', quoted(by.by))} names columns of numbers."
        )
    for name in [] if by.are_numbers else by.names:
        refuse_long_layout(columns, key, name)
    return by


def _only_group_column(columns: Columns) -> str:
    """The one column that could hold the groups, when `--by` is left out."""
    table = columns.table
    possible = [
        name
        for name in columns.free
        if not (is_identifier(name) or fit(name, "provider") or is_popularity(name))
        and table.cells[name].null_count() < len(table)
    ]
    if not table.headed and len(table.columns) == 3 and columns.kind == "providers":
        possible = possible[-1:]
    if len(possible) == 1:
        return columns.assign(possible[0], GROUPS)
    if possible:
        raise OptionError(
            f"Several columns of {table.name} could hold the groups: {sample(possible, 12)}. "
            + ("" if table.headed else f"{columns.listing()} ")
            + f"Choose one with {option('by', 'COLUMN')}, or their intersections with {option('by', 'A+B')}. "
            f"If each holds one group's shares or counts, give {option('by', 'A,B')}."
        )
    raise OptionError(
        f"No column of {table.name} looks like groups. {columns.listing()} Name one with "
        f"{option('by', 'COLUMN')}, give the providers' groups with {option('attributes', 'FILE')}, or use "
        f"{option('by', 'popularity')}."
    )


def provider_columns(columns: Columns) -> list[str]:
    """The columns that could be the provider, in a table that holds the groups as well."""
    table, usual = columns.table, None
    if not table.headed and (len(table.columns) > 2 or is_popularity(columns.options.by)):
        usual = "2" if len(table.columns) > 1 and not _labels_outnumber(table, columns.options) else None
    best = columns.candidates("provider", [usual])
    if columns.chosen("provider") is not None or not table.headed:
        return best
    # `director_name` is the same provider as `director_id`, but `studio` is another candidate.
    role_words = set(map(_role_word, best))
    return best + [
        name for name in columns.free if fit(name, "provider") and _role_word(name) not in role_words
    ]


def joining_columns(items: Columns, attributes: Columns) -> tuple[str, str]:
    """The provider's column in the table of items, and in that of attributes."""
    if not (items.table.headed and attributes.table.headed):
        return _only_provider(items), _only_provider(attributes)
    keys = {name_key(name): name for name in attributes.free}
    shared = [name for name in items.free if name_key(name) in keys]
    own = items.candidates("provider", shared or items.free)
    own = [name for name in own if name in shared] or own
    column = items.assign(own[0], "provider") if len(own) == 1 else items.required("provider")

    others = attributes.candidates("provider")
    same = keys.get(name_key(column))
    if same and not attributes.applied:
        others = [same]
    elif others and "id" in keys and not attributes.applied and _role_word(others[0]) != _role_word(column):
        raise InputError(
            f"{attributes.table.name}: the provider could be {quoted(keys['id'])} or {quoted(others[0])}. "
            f"Say which with {option('column', 'attributes.provider=NAME')}."
        )
    others = others or [keys[key] for key in ("id", "name") if key in keys][:1]
    if len(others) != 1:
        return column, attributes.required("provider")
    return column, attributes.assign(others[0], "provider")


def _role_word(name: str) -> str:
    """The word that makes a column a provider's, as `director` in `directorName`."""
    word = next((word for word in reversed(words_of(name)) if fit(word, "provider")), name)
    return word.removesuffix("id").removesuffix("name").removesuffix("s")


def _only_provider(columns: Columns) -> str:
    if not columns.free:
        raise InputError(f"{columns.table.name} has no column for the provider. {columns.listing()}")
    return columns.required("provider", columns.free[0])


def _labels_outnumber(table: Table, options: TableOptions) -> bool:
    """As in MovieLens' movies.dat, whose second column is a title beside several genres."""
    second, last = (split_cells(table, name, options).list.len() for name in ("2", table.columns[-1]))
    return (last > second).any()
