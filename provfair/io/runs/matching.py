"""Whether a table of lists goes with the tables, or the run, beside it."""

from collections.abc import Callable

import polars as pl

from provfair.data.run import Run
from provfair.io.ids.codes import Pairs, id_series, union
from provfair.io.ids.match import Match
from provfair.io.ids.report import ReadReport
from provfair.io.providers.table import ProviderTable
from provfair.io.runs.numbering import catalog_ids
from provfair.io.tables.columns import TableReport

_THE_RUN = "the run"


def is_per_request(lists: TableReport, train: TableReport | None) -> bool:
    """Whether `--column` chose the lists' user, and not that of the training table."""

    def chooses_user(reading: TableReport) -> bool:
        return any(choice.role == "user" for choice in reading.followed)

    return train is not None and chooses_user(lists) and not chooses_user(train)


def _match_users(lists: Pairs, split: Pairs) -> Match:
    return Match("user", lists.name, lists.users, split.name, split.users.distinct)


def check_list_ids(
    lists: Pairs,
    providers: ProviderTable | None,
    train: Pairs,
    test: Pairs,
    like: Run | None,
    per_request: bool,
    report: ReadReport,
    match_users: Callable[[Pairs, Pairs], Match] = _match_users,
) -> None:
    """Stop where ids do not match. Pairs that hold no users bring their own way to `match_users`."""
    known = [lists.items.distinct]

    def check_items(other_name: str, other: pl.Series) -> None:
        match = Match("item", lists.name, lists.items, other_name, other)
        report.check(match, match.misses_most_rows)
        known.append(other)

    def check_users(match: Match) -> None:
        report.check(match, match.misses_most_of_both)

    if providers:
        check_items(providers.name, providers.items)
    if like:
        check_items(_THE_RUN, catalog_ids(like))
        check_users(Match("user", lists.name, lists.users, _THE_RUN, id_series(like.users)))
    for split in (split for split in (train, test) if len(split.items)):
        users = match_users(lists, split)
        if split is train and per_request and not users.sizes.found:
            report.notes.append(
                f"The lists are not those of the users in {train.name}: no item counts as seen."
            )
        else:
            check_users(users)
        match = Match("item", lists.name, lists.items, split.name, split.items.distinct)
        if len(known) > 1:
            # Lists may be of new items, so it takes a split that is strange to the other tables too.
            failed = Match("item", split.name, split.items, "", union(*known)).misses_most_rows
        else:
            failed = split is train or match.misses_most_of_both
        failed = failed and match.misses_most_rows
        if failed and split is test and not (providers or like):
            # With no catalog to hold them against, items that were not recommended are only misses.
            failed = match.are_of_two_kinds
        report.check(match, failed)
        known.append(split.items.distinct)
