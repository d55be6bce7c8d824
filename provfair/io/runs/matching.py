"""Whether a table of lists goes with the tables, or the run, beside it."""

from typing import Any

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Bools
from provfair.data.run import Run
from provfair.io.blocks.table import StoredTable
from provfair.io.ids.codes import IdCounts, union
from provfair.io.ids.match import Match, Sizes
from provfair.io.ids.report import ReadReport
from provfair.io.ids.sequence import IdSequence, IdSequenceBuilder
from provfair.io.providers.table import ProviderTable
from provfair.io.runs.numbering import catalog_ids
from provfair.io.tables.names import find_column, names_user
from provfair.io.tables.read import ReadTable

_THE_RUN = "the run"
_NUMBER = r"^\d+$"
_USERS_SAMPLED = 2_000

_Table = ReadTable[Any, StoredTable]


def check_list_ids(
    lists: _Table,
    train: _Table | None,
    test: _Table | None,
    providers: ProviderTable | None,
    like: Run | None,
    users: IdSequence,
    report: ReadReport,
) -> None:
    """Stop where ids do not match. The `users` of `like` come first."""
    listed = lists.stored.ids("item")
    known, keys = [listed.distinct], lists.schema.keys
    if test and (keys.by_row or not keys.user):
        raise InputError(
            f"{lists.name} has an impression on each row, and accuracy is measured on whole lists. Leave out "
            f"{option('test')}, or name the column that tells the lists apart with "
            f"{option('column', 'request=NAME')}."
        )

    def check_items(other_name: str, other: pl.Series) -> None:
        match = Match("item", lists.name, listed, other_name, other)
        report.check(match, match.misses_most_rows)
        known.append(other)

    for table in providers.tables if providers else ():
        check_items(table.name, table.items)
    if like:
        check_items(_THE_RUN, catalog_ids(like))
        match = _match_users(users, lists, _THE_RUN, np.arange(len(users)) < len(like.users))
        if keys.unit == "user" or match.sizes.found:
            report.check(match, match.misses_most_of_both)
    for split in filter(None, (train, test)):
        match = _match_users(users, lists, split.name, split.stored.has_user)
        # Lists by request, beside a history by user.
        by_request = keys.unit != "user" or (_chose_user(lists) and not _chose_user(split))
        if split is train and not match.sizes.found and by_request:
            same = f" {_if_same_ids(split)}" if users_as_requests(lists, split) else ""
            report.notes.append(
                f"The lists are not those of the users in {split.name}: no item counts as seen.{same}"
            )
        else:
            report.check(match, match.misses_most_of_both)
            _refuse_users_as_requests(users, lists, split)
        items = split.stored.ids("item")
        match = Match("item", lists.name, listed, split.name, items.distinct)
        if len(known) > 1:
            # Lists may be of new items, so it takes a split that is strange to the other tables too.
            failed = Match("item", split.name, items, "", union(*known)).misses_most_rows
        else:
            failed = split is train or match.misses_most_of_both
        failed = failed and match.misses_most_rows
        if failed and split is test and not (providers or like):
            # With no catalog to hold them against, items that were not recommended are only misses.
            failed = match.are_of_two_kinds
        report.check(match, failed)
        known.append(items.distinct)


def refuse_test_by_request(lists: _Table, test: _Table) -> None:
    """For a log in which users repeat: test rows that name a request may be meant for that one alone."""
    columns = test.schema.columns
    for name in () if _chose_user(test) else lists.schema.keys.request:
        if find_column(columns.table.columns, name) in columns.free:
            user = _user_column(test)
            raise InputError(
                f"{test.name} has {quoted(name)} too. To score each request against its own rows, give "
                f"{option('column', quoted('user=' + name))}. To score it against all of its user's, give "
                f"{option('column', quoted('user=' + user))}."
            )


def users_as_requests(lists: _Table, split: _Table) -> bool:
    """Whether lists by request stand beside a split by user, so that request 7 could pass for user 7."""
    keys = lists.schema.keys
    is_by_request = bool(keys.person) or keys.unit == "request"
    return is_by_request and names_user(_user_column(split)) and not _chose_user(split)


def with_numbers_apart(entries: IdSequenceBuilder, users: range) -> IdSequenceBuilder:
    """The entries, with those numbers among `users` marked so that no request has them."""
    apart = IdSequenceBuilder(entries.storage)
    for ids in entries.ids().in_batches():
        apart.extend(ids.str.replace(_NUMBER, "user:${0}") if apart.size in users else ids)
    return apart


def _refuse_users_as_requests(users: IdSequence, lists: _Table, split: _Table) -> None:
    """Only numbers match by chance."""
    if not users_as_requests(lists, split):
        return
    shared, keys = np.flatnonzero(lists.stored.has_user & split.stored.has_user), lists.schema.keys
    if users.take(shared[:_USERS_SAMPLED]).str.contains(_NUMBER).any():
        own = f"request={keys.user}" if keys.person else "user=NAME"
        raise InputError(
            f"The lists of {lists.name} are by {quoted(keys.user)} and {split.name} is by "
            f"{quoted(_user_column(split))}, and some ids match. Say whose each list is with "
            f"{option('column', quoted(own))}. {_if_same_ids(split)}"
        )


def _if_same_ids(split: _Table) -> str:
    choice = quoted("interactions.user=" + _user_column(split))
    return f"If they are the same ids, give {option('column', choice)}."


def _user_column(split: _Table) -> str:
    return str(next(name for name, role in split.schema.columns.roles.items() if role == "user"))


def _chose_user(table: _Table) -> bool:
    return table.schema.columns.chosen("user") is not None


def _match_users(users: IdSequence, lists: _Table, other_name: str, other: Bools) -> Match:
    """The sizes are exact, and the ids are a sample in which each stands for as many as it has to."""
    own = lists.stored.has_user
    flags = own & other, own & ~other, other & ~own
    shared, only_own, only_other = (users.take(np.flatnonzero(each)[:_USERS_SAMPLED]) for each in flags)
    found, missing, extra = (int(np.count_nonzero(each)) for each in flags)
    weights = np.repeat(
        [found // max(len(shared), 1), missing // max(len(only_own), 1)], [len(shared), len(only_own)]
    )
    sample = IdCounts(pl.concat([shared, only_own]), weights)
    sizes = Sizes(found, found + missing, found + extra)
    return Match("user", lists.name, sample, other_name, pl.concat([shared, only_other]), sizes)
