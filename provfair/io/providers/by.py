"""Which table holds each attribute that `--by` names, and in which columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from provfair.core.errors import OptionError
from provfair.core.spelling import option
from provfair.core.text import quoted, sample, suggestion
from provfair.data.attributes import names_in, parts_of
from provfair.data.groups import INTERSECTION, POPULARITY, is_popularity, label_key
from provfair.io.providers.checks import refuse_popularity_column
from provfair.io.providers.columns import GROUPS, GroupColumns
from provfair.io.tables.columns import Columns
from provfair.io.tables.names import find_column
from provfair.io.tables.table import Table


@dataclass(eq=False)
class Wanted:
    """A table, and the attributes to take from it. It `guesses` its own when `--by` is left out."""

    columns: Columns
    attributes: list[GroupColumns] = field(default_factory=list)
    guesses: bool = False

    @property
    def labels(self) -> list[str]:
        """Its columns of labels."""
        return [own.by for own in self.attributes if not own.are_numbers]


def assign_attributes(
    by: str | Sequence[str] | None, tables: Sequence[Wanted], joined: Wanted | None, known: Collection[str]
) -> list[tuple[str, ...]]:
    """The parts of each attribute, as their tables spell them. Those `known` to the run need no table.

    A table of attributes comes last, and its column overrules one of the same name in the `joined` table.
    """
    of_run = {label_key(name): name for name in known}

    def is_known(name: str) -> bool:
        return label_key(name) in of_run or any(_columns_named(own.columns.table, name) for own in tables)

    def assigned(name: str) -> str:
        if is_popularity(name):
            for own in tables:
                refuse_popularity_column(own.columns)
            return POPULARITY
        homes = {own: found for own in tables if (found := _columns_named(own.columns.table, name))}
        if joined and tables[-1] in homes:
            homes.pop(joined, None)
        if len(homes) > 1:
            raise in_several_tables(name, list(homes))
        for own, found in homes.items():
            if found not in own.attributes:
                own.attributes.append(found)
            for column in found.names:
                own.columns.assign(column, GROUPS)
            return found.by
        if label_key(name) not in of_run:
            raise _no_column(name, [own.columns for own in tables], known)
        return of_run[label_key(name)]

    asked = (tuple(dict.fromkeys(map(assigned, parts_of(name, is_known)))) for name in names_in(by))
    return list(dict.fromkeys(asked))


def in_several_tables(name: str, tables: Sequence[Wanted]) -> OptionError:
    return OptionError(
        f"The groups by {quoted(name)} could be those of "
        f"{' or of '.join(own.columns.table.name for own in tables)}. Give each table's column a name of its "
        "own, or leave out one of the tables."
    )


def _columns_named(table: Table, name: str) -> GroupColumns | None:
    """A column whose own name has a comma comes before columns of numbers."""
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
    lacking = [piece for piece in pieces if not any(_columns_named(own.table, piece) for own in tables)]
    if not lacking:
        return OptionError(
            f"{option('by', 'A,B')} takes one column of numbers for each group, all from one table, and "
            f"{sample(pieces)} are in different ones. For several attributes, repeat {option('by')}."
        )
    columns = [column for own in tables for column in own.table.columns]
    listings = [f"{own.table.name}: " * (len(tables) > 1) + own.listing() for own in tables]
    of_run = [f"The run has groups by {sample(known, 12)}."] if known else []
    return OptionError(
        f"{option('by')} names {quoted(lacking[0])}, which is no column of "
        f"{' or '.join(own.table.name for own in tables)}.{suggestion(lacking[0], [*columns, *known])} "
        + " ".join([*listings, *of_run])
    )
