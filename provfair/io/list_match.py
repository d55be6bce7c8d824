"""Whether a table of lists goes with the tables, or the run, beside it."""

import polars as pl

from provfair.data.run import Run
from provfair.io.account import Account
from provfair.io.id_match import Match
from provfair.io.ids import Pairs, id_series, union
from provfair.io.numbering import catalog_ids
from provfair.io.providers.table import ProviderTable

_THE_RUN = "the run"


def check_list_ids(
    lists: Pairs,
    providers: ProviderTable | None,
    train: Pairs,
    test: Pairs,
    like: Run | None,
    is_per_request: bool,
    account: Account,
) -> None:
    """`is_per_request` says that `--column` chose the lists' user, and not that of `train`."""
    known = [lists.items.distinct]

    def check_items(other_name: str, other: pl.Series) -> None:
        match = Match("item", lists.name, lists.items, other_name, other)
        account.check(match, match.misses_most_rows)
        known.append(other)

    def check_users(other_name: str, other: pl.Series) -> None:
        match = Match("user", lists.name, lists.users, other_name, other)
        account.check(match, match.misses_most_of_both)

    if providers:
        check_items(providers.name, providers.items)
    if like:
        check_items(_THE_RUN, catalog_ids(like))
        check_users(_THE_RUN, id_series(like.users))
    for split in filter(len, (train, test)):
        if split is train and is_per_request and (lists.users.numbered(train.users.distinct) < 0).all():
            account.notes.append(
                f"The lists are not those of the users in {train.name}: no item counts as seen."
            )
        else:
            check_users(split.name, split.users.distinct)
        match = Match("item", lists.name, lists.items, split.name, split.items.distinct)
        if len(known) > 1:
            # Lists may be of new items, so it takes a split that is strange to the other tables too.
            failed = Match("item", split.name, split.items, "", union(*known)).misses_most_rows
        else:
            failed = split is train or match.misses_most_of_both
        account.check(match, failed and match.misses_most_rows)
        known.append(split.items.distinct)
