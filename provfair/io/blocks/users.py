"""Numbering the users of all tables by first appearance, in bounded memory."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from provfair.data.arrays import Ints
from provfair.io.ids.codes import first_rows
from provfair.io.ids.sequence import IdSequence, IdSequenceBuilder
from provfair.runtime.storage import ArrayBuilder, Spool, Storage, release

_ENTRIES_PER_PARTITION = 2**21


def number_users(entries: IdSequence, storage: Storage) -> tuple[Ints, IdSequence]:
    """Each entry's number, and the distinct ids in that order. `entries` are the users of each chunk."""
    spool, index = Spool(storage), np.min_scalar_type(len(entries))
    partitions, n_users = [], 0
    for places, ids in _partitions(entries, storage):
        first = first_rows(ids)
        partitions.append((spool.add(places.astype(index)), spool.add(places[first].astype(index))))
        n_users += int(np.count_nonzero(first == np.arange(len(first))))

    numbers, users = ArrayBuilder(np.int32, storage), IdSequenceBuilder(storage)
    first_entries, start = np.empty(n_users, index), 0
    for ids in entries.in_batches():
        own = np.arange(start, start + len(ids), dtype=index)
        first = np.empty(len(ids), index)
        for places, firsts in ((places.array(), firsts.array()) for places, firsts in partitions):
            within = slice(*np.searchsorted(places, np.array([start, start + len(ids)], index)))
            first[places[within] - start] = firsts[within]
        spool.release()
        is_new = first == own
        first_entries[users.extend(ids.filter(is_new))] = own[is_new]
        numbers.append(np.searchsorted(first_entries[: users.size], first))
        start += len(ids)
    release(numbered := numbers.array())
    return numbered, users.ids()


def _partitions(entries: IdSequence, storage: Storage) -> Iterator[tuple[Ints, pl.Series]]:
    """Sets of entries that each fit in memory, with their rising places. Equal ids share a set."""
    if storage.fits(entries.n_bytes):
        yield np.arange(len(entries)), entries.series()
        return
    with storage.in_use(), tempfile.TemporaryDirectory(prefix="provfair-", dir=storage.folder) as name:
        batches = [Path(name, f"{number}.arrow") for number in range(len(entries.batches))]
        for path, ids in zip(batches, entries.in_batches(), strict=False):
            ids.to_frame().write_ipc(path)
        key = pl.col("id").hash(seed=1) % (len(entries) // _ENTRIES_PER_PARTITION + 2)
        partitioned = pl.PartitionBy(Path(name, "partitions"), key={"key": key}, include_key=False)
        rows = pl.scan_ipc([path for path in batches if path.exists()], glob=False).with_row_index("place")
        rows.sink_ipc(partitioned, compression=None, mkdir=True)
        for folder in Path(name, "partitions").iterdir():
            partition = pl.scan_ipc(sorted(folder.iterdir()), glob=False, hive_partitioning=False).collect()
            yield partition["place"].to_numpy(), partition["id"]
