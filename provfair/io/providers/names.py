"""The providers' names and the items' titles, where a table has them beside their ids."""

import polars as pl

from provfair.io.providers.cells import split_cells
from provfair.io.providers.columns import role_word
from provfair.io.tables.columns import Columns
from provfair.io.tables.names import fit, name_key

_NAMES = ("name", "fullname", "displayname")


def provider_names(columns: Columns, key: str, providers: pl.Series) -> pl.DataFrame | None:
    """`provider` and `name`. `providers` are each row's list of them, from the column `key`."""
    table = columns.table
    # `author` names an `author_id`, but is only another spelling of a `correct_author`.
    fits = (2, 3) if fit(key, "provider") == 4 else (2,)
    possible = [
        name for name in columns.free if fit(name, "provider") in fits and role_word(name) == role_word(key)
    ]
    if columns.kind == "attributes":  # Among items, a bare `name` is the item's.
        possible += [name for name in columns.free if name_key(name) in _NAMES or fit(name, "provider") == 2]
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


def item_titles(columns: Columns, items: pl.Series) -> pl.DataFrame | None:
    """`item` and `title`. `items` has each row's id."""
    table = columns.table
    for name in columns.free:
        is_title = name_key(name) == "title" or fit(name, "item") == 2
        if is_title and table.cells[name].dtype.base_type() in (pl.String, pl.Categorical):
            rows = pl.DataFrame({"item": items, "title": table.texts(name)})
            return rows.drop_nulls().group_by("item").agg(pl.min("title"))
    return None
