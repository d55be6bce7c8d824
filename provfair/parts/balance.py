"""`balance` on shards: each pass of the search adds up every shard's sums, and the lists go out in pieces."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path

import numpy as np
import polars as pl

from provfair.core.progress import Update
from provfair.data.arrays import Floats, offsets_of
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.io.ids.codes import id_series
from provfair.io.runs.export import ranks_and_scores
from provfair.io.tables.write import TableOutput, write_pieces
from provfair.parts.run import Shard, ShardedRun, StoredLists, fetch_pairs
from provfair.parts.spill import Spill, gathered
from provfair.parts.workers import Scratch, fetch
from provfair.rerankers.balance.boosted import GroupSignatures, HeldCandidates, Pool, Spread, Sums
from provfair.rerankers.balance.search import Trial
from provfair.rerankers.candidates import CandidateStats, scored_by_rank, without_pairs
from provfair.rerankers.effect import Effect

_NUMBER = "number"


@dataclass(frozen=True)
class _Posed:
    """A shard without the candidates that its users have seen, and the scores to rank those left by."""

    shard: Shard
    scores: Path

    def pool(self) -> Pool:
        lists = self.shard.candidates()
        return Pool(lists.offsets, lists.items, fetch(self.scores), fetch(self.shard.numbers))


@dataclass(frozen=True, eq=False)
class _Ranker:
    """What a worker needs to rank a shard. Each item's kind stays on disk, so that a pass sends little."""

    kind_of_item: Path
    kinds: Groups
    k: int
    spread: Spread

    def held(self, posed: _Posed) -> HeldCandidates:
        return HeldCandidates(
            posed.pool(), GroupSignatures(fetch(self.kind_of_item), self.kinds), self.k, self.spread
        )

    def sums(self, boosts: Floats, jitter: float, posed: _Posed) -> Sums:
        return self.held(posed).sums(boosts, jitter)


class ShardedCandidates:
    """A sharded run's candidates, as the search of `balance` needs them."""

    def __init__(self, run: ShardedRun, groups: Groups, k: int) -> None:
        self._run, self._groups, self.kinds = run, groups, GroupSignatures.of(groups)
        workers, scratch = run.workers, run.workers.scratch
        checked = list(workers.map("Checking the candidates", partial(_unseen, groups, scratch), run.shards))
        self.stats = reduce(CandidateStats.__add__, (stats for _, stats in checked))
        self.stats.check(groups)

        work = partial(_posed, self.stats, scratch)
        self._posed, samples, ranges = zip(
            *workers.map("Sampling the candidates", work, [shard for shard, _ in checked]), strict=True
        )
        self.spread = Spread.of(np.concatenate(ranges))
        sample = _joined(samples)
        self.sample = HeldCandidates.of(sample, self.kinds, k) if len(sample.numbers) else None
        self._ranker = _Ranker(scratch.store(self.kinds.of_item), self.kinds.groups, k, self.spread)

    def sums(self, boosts: Floats, jitter: float) -> Sums:
        work = partial(self._ranker.sums, boosts, jitter)
        return reduce(Sums.__add__, self._run.workers.map("Searching for boosts", work, self._posed))

    def lists(self, trial: Trial) -> "ShardedLists":
        """Each shard's lists are divided again, by the users' numbers, to be written in that order."""
        workers, n_pieces = self._run.workers, len(self._posed)
        n_users = sum(len(fetch(posed.shard.numbers)) for posed in self._posed)
        work = partial(_lists, self._ranker, trial, self._groups, (n_users, n_pieces), workers.scratch)
        spills, effects = [], None
        for spill, effect in workers.map("Making the lists", work, self._posed):
            spills.append(spill)
            effects = effects + effect if effects else effect
        assert effects is not None
        return ShardedLists(self._run, spills, effects)


@dataclass(frozen=True, eq=False)
class ShardedLists:
    """The final lists, on disk."""

    run: ShardedRun
    spills: Sequence[Spill]
    effect: Effect

    def write(self, output: TableOutput) -> None:
        with output.open() as file:
            write_pieces(self._pieces(), file, output.kind, self.run.workers.scratch.folder)

    def _pieces(self) -> Iterator[pl.DataFrame]:
        items, n_pieces = id_series(self.run.catalog.items), self.spills[0].n_divisions
        for piece in range(n_pieces):
            self.run.workers.progress(Update("Writing the lists", piece, n_pieces))
            rows = gathered(spill.division(piece) for spill in self.spills)
            rows = rows[np.argsort(rows[_NUMBER].to_numpy(), kind="stable")]
            yield rows.select("user", items.gather(rows["item"]).alias("item"), "rank", "score")


def _unseen(groups: Groups, scratch: Scratch, shard: Shard) -> tuple[Shard, CandidateStats]:
    stored = shard.candidates()
    given = stored.without_gaps()
    own = without_pairs(given, fetch_pairs(shard.train), len(groups.labelled))
    if own is not stored:
        shard = replace(shard, lists=StoredLists.of(own, scratch))
    return shard, CandidateStats.of(given, own, groups)


def _posed(stats: CandidateStats, scratch: Scratch, shard: Shard) -> tuple[_Posed, Pool, Floats]:
    scores = shard.lists.files.get("scores")
    if scores is None or stats.by_rank:
        scores = scratch.store(scored_by_rank(shard.candidates()))
    posed = _Posed(shard, scores)
    pool = posed.pool()
    return posed, pool.sample(stats.users), pool.ranges()


def _joined(pools: Sequence[Pool]) -> Pool:
    lengths, *rest = zip(*((np.diff(p.offsets), p.items, p.scores, p.numbers) for p in pools), strict=True)
    return Pool(offsets_of(np.concatenate(lengths)), *map(np.concatenate, rest))


def _lists(
    ranker: _Ranker, trial: Trial, groups: Groups, whole: tuple[int, int], scratch: Scratch, posed: _Posed
) -> tuple[Spill, Effect]:
    held, own = ranker.held(posed), posed.shard.candidates()
    ranked = Ranked(own.offsets, own.items, held.pool.scores)
    offsets, picks = ranked.top_offsets(ranker.k), held.picks(trial.boosts, trial.jitter)
    lists = ranked.take(offsets, picks)
    effect = Effect.of(ranked.top(ranker.k), lists, groups)

    users, (n_users, n_pieces) = lists.slot_users(), whole
    numbers = held.pool.numbers[users]
    rows = ranks_and_scores(own.take(offsets, picks)).with_columns(
        pl.read_ipc(posed.shard.ids.read_bytes()).to_series().gather(users).alias("user"),
        pl.Series("item", lists.items),
        pl.Series(_NUMBER, numbers),
    )
    return Spill.of(rows, numbers * n_pieces // n_users, n_pieces, scratch), effect
