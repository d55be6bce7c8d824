"""Numbering the users of all tables by first appearance, in bounded memory."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from provfair.data.arrays import Ints
from provfair.io.ids.codes import Ids
from provfair.io.ids.sequence import IdSequence, IdSequenceBuilder
from provfair.runtime.storage import ArrayBuilder, Spool, Storage, release

_ENTRIES_PER_PARTITION = 2**21


def number_users(entries: IdSequence, storage: Storage) -> tuple[Ints, IdSequence]:
    """Each entry's number, and the distinct ids in that order. A batch of `entries` is one chunk's users."""
    spool, index = Spool(storage), np.min_scalar_type(len(entries))
    partitions, n_users = [], 0
    for places, ids in _partitions(entries, storage):
        own = Ids.of(ids)
        partitions.append((spool.add(places.astype(index)), spool.add(own.codes + np.int32(n_users))))
        n_users += len(own.distinct)

    # The partitions' codes tell the users apart, but are not in order of appearance.
    numbers, users = ArrayBuilder(np.int32, storage), IdSequenceBuilder(storage)
    number_of, start = np.full(n_users, -1, np.int32), 0
    for ids in entries.in_batches():
        codes = np.empty(len(ids), np.int32)
        for places, own_codes in ((places.array(), own.array()) for places, own in partitions):
            within = slice(*np.searchsorted(places, np.array([start, start + len(ids)], index)))
            codes[places[within] - start] = own_codes[within]
        spool.release()
        is_new = number_of[codes] < 0
        added = users.extend(ids.filter(is_new))
        number_of[codes[is_new]] = np.arange(added.start, added.stop)
        numbers.append(number_of[codes])
        start += len(ids)
    release(numbered := numbers.array())
    return numbered, users.ids()


def _partitions(entries: IdSequence, storage: Storage) -> Iterator[tuple[Ints, pl.Series]]:
    """Sets of entries that each fit in memory, with their rising places. Equal ids share a set."""
    if len(entries) <= _ENTRIES_PER_PARTITION or storage.fits(entries.n_bytes):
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
