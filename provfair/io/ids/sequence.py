"""Millions of ids as a sequence of strings, without a Python object for each."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import overload

import numpy as np
import polars as pl

from provfair.data.arrays import Ints, offsets_of
from provfair.runtime.storage import Spool, Spooled, Storage


@dataclass(frozen=True, eq=False)
class IdSequence(Sequence[str]):
    """Batches of ids in Arrow's format. Batch b starts at `starts[b]`, and only `span` is in view."""

    batches: Sequence[Spooled]
    starts: Ints
    span: range

    def __len__(self) -> int:
        return len(self.span)

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[str]: ...

    def __getitem__(self, index: int | slice) -> str | Sequence[str]:
        chosen = self.span[index]
        if isinstance(chosen, int):
            return str(replace(self, span=range(chosen, chosen + 1)).series().item())
        return replace(self, span=chosen) if chosen.step == 1 else list(self)[index]

    def __iter__(self) -> Iterator[str]:
        for batch in self.in_batches():
            yield from batch.to_list()

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Sequence) and list(self) == list(other))

    def index(self, value: str, start: int = 0, stop: int | None = None) -> int:
        return list(self).index(value, start, len(self) if stop is None else stop)

    @property
    def n_bytes(self) -> int:
        return sum(batch.n_bytes for batch in self.batches)

    def series(self) -> pl.Series:
        return pl.concat([pl.Series("id", [], pl.String), *self.in_batches()])

    def in_batches(self) -> Iterator[pl.Series]:
        first, last = np.searchsorted(self.starts, [self.span.start, self.span.stop - 1], side="right") - 1
        for number in range(first, last + 1 if self.span else first):
            skipped = max(self.span.start - int(self.starts[number]), 0)
            yield self._batch(number).slice(skipped, self.span.stop - int(self.starts[number]) - skipped)

    def take(self, places: Ints) -> pl.Series:
        """The ids at some rising places."""
        places = places + self.span.start
        numbers = np.searchsorted(self.starts, places, side="right") - 1
        ids = (self._batch(n).gather(places[numbers == n] - self.starts[n]) for n in np.unique(numbers))
        return pl.concat([pl.Series("id", [], pl.String), *ids])

    def _batch(self, number: int) -> pl.Series:
        content = (batch := self.batches[number]).array().tobytes()
        batch.spool.release()
        return pl.read_ipc_stream(content).to_series()


@dataclass(frozen=True, eq=False)
class RepeatedIds(Sequence[str]):
    """The `ids` at some `places` that never fall: the user of each list of a log."""

    ids: IdSequence
    places: Ints

    def __len__(self) -> int:
        return len(self.places)

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[str]: ...

    def __getitem__(self, index: int | slice) -> str | Sequence[str]:
        if not isinstance(index, slice):
            return self.ids[int(self.places[index])]
        return replace(self, places=self.places[index]) if index.step in (None, 1) else list(self)[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self.series())

    def series(self) -> pl.Series:
        return self.ids.take(self.places)


class IdSequenceBuilder:
    def __init__(self, storage: Storage) -> None:
        self.storage, self._spool = storage, Spool(storage)
        self._batches: list[Spooled] = []
        self._lengths: list[int] = []
        self.size = 0

    def extend(self, ids: pl.Series) -> slice:
        """Returns where these ids will stand."""
        ids.to_frame("id").write_ipc_stream(content := io.BytesIO(), compression="uncompressed")
        self._batches.append(self._spool.add(np.frombuffer(content.getbuffer(), np.uint8)))
        self._lengths.append(len(ids))
        self.size += len(ids)
        return slice(self.size - len(ids), self.size)

    def truncate(self, size: int) -> None:
        """Forget the batches that were added since there were this many ids."""
        while self.size > size:
            self._batches.pop()
            self.size -= self._lengths.pop()

    def ids(self) -> IdSequence:
        self._spool.release()
        return IdSequence(self._batches, offsets_of(np.array(self._lengths, np.int64)), range(self.size))
