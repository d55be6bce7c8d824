"""How many lists and how many people a result was measured on."""

from typing import NamedTuple

import numpy as np

from provfair.data.arrays import Bools
from provfair.metrics.totals import Totals


class Counts(NamedTuple):
    """Where no users are named, each request counts as one, and a log of impressions has none."""

    lists: int
    users: int | None
    test_users: int

    @classmethod
    def of(cls, totals: Totals, shown: Bools | None) -> "Counts":
        """`shown` says which lists have an item in the top k, where a log names their users."""
        log, test, rows = totals.inputs.log, totals.inputs.test, totals.counts["users"]
        lists = round(float(totals.received["visibility"].sum())) if log.by_row else rows
        users = None if log.unit == "impression" else rows
        if log.people and shown is not None:
            users = int(np.count_nonzero(np.bincount(log.people.codes[shown])))
        if test.holders is None:
            return cls(lists, users, totals.counts["test_users"])
        is_tested = test.has_user(len(test.holders))
        is_tested[test.judged] = True
        return cls(lists, users, int(np.count_nonzero(is_tested)))
