"""A run with a row for each list of a log, from one with a row for each user."""

from dataclasses import replace

import numpy as np

from provfair.data.arrays import Ints
from provfair.data.log import Labels, Log
from provfair.data.run import Run
from provfair.io.blocks.table import StoredTable
from provfair.io.ids.codes import id_series
from provfair.io.ids.sequence import IdSequence, IdSequenceBuilder, RepeatedIds
from provfair.io.lists.extras import SLICE, refuse_many_slices
from provfair.io.lists.read import OrderedLists
from provfair.io.lists.schema import KEY, PERSON, REQUEST, ListSchema
from provfair.io.tables.read import ReadTable
from provfair.runtime.storage import Storage

_SPLITS = ("train", "validation", "test")


def with_log(
    run: Run, table: ReadTable[ListSchema, StoredTable], read: OrderedLists, storage: Storage
) -> Run:
    """`run.users` are those that the table was stored by."""
    keys, extras, facts, users = table.schema.keys, table.schema.extras, read.facts, run.users
    if not (facts or keys.has_requests):
        return run
    assert isinstance(users, IdSequence)

    def labels(name: str) -> Labels | None:
        if name not in facts:
            return None
        (values := IdSequenceBuilder(storage)).extend(table.stored.ids(name).distinct)
        return Labels(values.ids(), facts[name])

    people, requests, owners = labels(PERSON), labels(REQUEST), facts.get("owner")
    if owners is not None and len(owners) > len(users):
        run = replace(run, users=RepeatedIds(users, owners))
        run = replace(run, **{name: getattr(run, name).by_list(owners, storage) for name in _SPLITS})
        if keys.unit == "user" and not people:
            people = Labels(users, owners)
    elif keys.unit == "request" and not (keys.request or extras.log):
        requests = Labels(users, np.arange(len(users), dtype=np.int32))
    sliced = {name: own for name in extras.sliced if (own := labels(SLICE + name))}
    for name, own in sliced.items():
        refuse_many_slices(len(own.values), name)
    days, hashes = facts.get("day"), facts.get(KEY)
    return replace(
        run,
        log=Log(
            keys.unit,
            keys.by_row,
            people,
            requests,
            hashes,
            days,
            sliced,
            extras.slices,
            extras.log.over if extras.log else None,
        ),
    )


def in_order(run: Run, order: Ints, storage: Storage) -> Run:
    """The users and requests alone of the lists with these numbers, and the catalog."""
    (users := IdSequenceBuilder(storage)).extend(id_series(run.users).gather(order))
    requests = run.log and run.log.requests
    log = Log(requests=Labels(requests.values, requests.codes[order])) if requests else None
    return Run(users.ids(), run.catalog, log=log)


def by_user(run: Run) -> Run:
    """The run's users, catalog and splits alone, with each user once."""
    splits = {name: getattr(run, name) for name in _SPLITS}
    if run.log and (people := run.log.people):
        splits = {name: pairs.by_user(people.codes) for name, pairs in splits.items()}
        return Run(people.values, run.catalog, **splits)
    return Run(run.users, run.catalog, **splits)
