"""Which columns of the provider and attribute tables hold the providers and the groups."""

from provfair.data.groups import is_popularity
from provfair.errors import InputError, OptionError
from provfair.io.providers.cells import split_cells
from provfair.io.table_options import TableOptions
from provfair.io.tables.columns import Columns, find_column
from provfair.io.tables.names import fit, is_identifier, name_key
from provfair.io.tables.table import Table
from provfair.text import quoted, sample, suggestion

GROUPS = "groups"


def named_group_columns(columns: Columns) -> list[str]:
    """What `--by` names: a column of labels, or several of numbers."""
    table, by = columns.table, columns.options.by
    if by is None or is_popularity(by):
        return []
    found = []
    for name in [by] if find_column(table, by) and by in table.columns else by.split(","):
        if (column := find_column(table, name.strip())) is None:
            raise OptionError(
                f"--by names {quoted(name)}, which is no column of {table.name}."
                f"{suggestion(name, table.columns)} {columns.listing()}"
            )
        found.append(columns.assign(column, GROUPS))
    return list(dict.fromkeys(found))


def only_group_column(columns: Columns) -> str:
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
            + "Choose one with --by COLUMN, or several of numbers with --by A,B."
        )
    raise OptionError(
        f"No column of {table.name} looks like groups. {columns.listing()} Name one with --by COLUMN, "
        "give the providers' groups with --attributes FILE, or use --by popularity."
    )


def provider_columns(columns: Columns) -> list[str]:
    """The columns that could be the provider, in a table that holds the groups as well."""
    table, usual = columns.table, None
    if not table.headed and (len(table.columns) > 2 or is_popularity(columns.options.by)):
        usual = "2" if len(table.columns) > 1 and not _labels_outnumber(table, columns.options) else None
    return columns.candidates("provider", [usual])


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
    if same and not attributes.followed:
        others = [same]
    others = others or [keys[key] for key in ("id", "name") if key in keys][:1]
    if len(others) != 1:
        return column, attributes.required("provider")
    return column, attributes.assign(others[0], "provider")


def _only_provider(columns: Columns) -> str:
    if not columns.free:
        raise InputError(f"{columns.table.name} has no column for the provider. {columns.listing()}")
    return columns.required("provider", columns.free[0])


def _labels_outnumber(table: Table, options: TableOptions) -> bool:
    """As in MovieLens' movies.dat, whose second column is a title beside several genres."""
    second, last = (split_cells(table, name, options).list.len() for name in ("2", table.columns[-1]))
    return (last > second).any()
