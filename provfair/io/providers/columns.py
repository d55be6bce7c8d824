"""Which columns of the provider and attribute tables hold the providers and the groups."""

from dataclasses import dataclass

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.data.groups import is_popularity
from provfair.io.providers.cells import split_cells
from provfair.io.tables.columns import Columns
from provfair.io.tables.names import fit, is_identifier, name_key, words_of
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table

GROUPS = "groups"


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
        name for name in columns.free if fit(name, "provider") and role_word(name) not in role_words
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
