"""A hash of ids that is the same in every process and release, which those of Python and Polars are not."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from provfair.data.arrays import Ints

Hashes = NDArray[np.uint64]

_WORD = 8
_IDS_PER_BLOCK = 2**15
_MASKS = np.array([2 ** (8 * n_bytes) - 1 for n_bytes in range(_WORD + 1)], np.uint64)


def mixed(values: Hashes) -> Hashes:
    """SplitMix64's finalizer, after which each bit depends on all."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ values >> np.uint64(shift)) * np.uint64(factor)
    return values ^ values >> np.uint64(31)


def stable_hashes(ids: Sequence[str]) -> Hashes:
    """
    >>> stable_hashes(["ann", "a longer id", "ann"]) % 1000
    array([484, 864, 484], dtype=uint64)
    """
    if hasattr(ids, "places"):  # Each of some ids stands there several times.
        return stable_hashes(ids.ids)[ids.places]  # type: ignore[attr-defined,no-any-return]
    hashes, start = np.empty(len(ids), np.uint64), 0
    for content, lengths in _as_bytes(ids):
        hashes[start : (start := start + len(lengths))] = _of_bytes(content, lengths)
    return hashes


def _as_bytes(ids: Any) -> Iterator[tuple[bytes, Ints]]:
    """Blocks of ids in UTF-8, end to end, with their lengths."""
    for batch in ids.in_batches() if hasattr(ids, "in_batches") else [ids]:
        for start in range(0, len(batch), _IDS_PER_BLOCK):
            block = batch[start : start + _IDS_PER_BLOCK]
            if batch is ids:
                encoded = [text.encode(errors="surrogatepass") for text in block]
                yield b"".join(encoded), np.fromiter(map(len, encoded), np.int64, len(encoded))
            else:
                yield block.str.join("").item().encode(), block.str.len_bytes().to_numpy().astype(np.int64)


def _of_bytes(content: bytes, lengths: Ints) -> Hashes:
    """Each round mixes in the next eight bytes of the ids that have any."""
    words: Hashes = np.ndarray(len(content) + 1, "<u8", content + bytes(_WORD), strides=(1,))
    starts, hashes, rows = (
        np.cumsum(lengths) - lengths,
        mixed(lengths.astype(np.uint64)),
        np.arange(len(lengths)),
    )
    while len(rows):
        hashes[rows] = mixed(hashes[rows] ^ words[starts] & _MASKS[np.minimum(lengths, _WORD)])
        longer = np.flatnonzero(lengths > _WORD)
        rows, starts, lengths = rows[longer], starts[longer] + _WORD, lengths[longer] - _WORD
    return hashes
