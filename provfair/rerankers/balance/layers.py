"""The groups' targets within each slice, as further signatures and rows for the one solver.

A slot has its item's signature, for the limits, and one more in each attribute's *layer*. That one stands for
its labels, its list's target and its list's pools, so its boost is the price of its own slice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from provfair.core.errors import InputError
from provfair.core.limits import MAX_SLICES
from provfair.core.spelling import option
from provfair.data.arrays import Floats, Ints, Sparse, sparse
from provfair.data.constraints import MAX_MISS, ShareBounds, Slack, one_list_of
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.data.slice_targets import refuse_too_many_cells
from provfair.data.slices import RARE_BELOW, Pool, combinations, pools_of
from provfair.data.target import Shares, Target
from provfair.metrics.block import credited, exposure_units, with_traffic
from provfair.rerankers.base import Problem
from provfair.runtime.storage import ArrayBuilder


@dataclass(frozen=True, eq=False)
class Layer:
    """One attribute. A *cell* is the lists that have the same target, labels and pools.

    Attributes:
        cells: each list's cell.
        targets: a row for each cell.
        members: cells × pools, with a 1 for the cell's pool in each way of slicing the lists.
        weights: each list's traffic, which is 0 for one without candidates.
    """

    groups: Groups
    target: Target
    pools: Sequence[Pool]
    cells: Ints
    targets: Shares
    members: Sparse
    weights: Floats

    @cached_property
    def _pool_weights(self) -> Floats:
        return np.asarray(self._cell_weights @ self.members)

    @cached_property
    def _cell_weights(self) -> Floats:
        return np.bincount(self.cells, self.weights, self.members.shape[0]).astype(np.float64)

    def _means(self, by_cell: Floats) -> Floats:
        """Each pool's mean of its cells' rows, by traffic."""
        return np.asarray(
            self.members.T @ (by_cell * self._cell_weights[:, None]) / self._pool_weights[:, None]
        )

    def bounds(self, slack: Slack, attention: Floats) -> Iterator[ShareBounds]:
        """Those of each pool. An end is infinite only where it is so for all of the pool's lists."""
        low, high = (
            np.where(self._means(np.isfinite(end) * 1.0) > 0, self._means(end.clip(0, 1)), open_end)
            for end, open_end in zip(
                slack.bounds(self.targets, self.target.only), (-np.inf, np.inf), strict=True
            )
        )
        heaviest = np.zeros(len(self._cell_weights))
        np.maximum.at(heaviest, self.cells, self.weights)
        parts = self.members.multiply(heaviest[:, None]).max(axis=0).toarray().ravel() / self._pool_weights
        n_lists = np.bincount(self.cells, self.weights > 0, len(heaviest)) @ self.members
        smallest_slot, sizes = (
            attention[attention > 0].min() / attention.sum(),
            self._pool_weights / self.weights.sum(),
        )
        for number, shares in enumerate(self._means(self.targets.shares)):
            one_list = one_list_of(parts[number], n_lists[number])
            yield ShareBounds(
                self.groups,
                replace(self.target, shares=shares),
                low[number],
                high[number],
                pool=self.pools[number],
                size=float(sizes[number]),
                one_list=one_list,
                precision=max(one_list * smallest_slot, MAX_MISS),
            )

    @cached_property
    def matrix(self) -> Sparse:
        """Signatures × rows. Each pool has a row for its labelled exposure, and then one for each group.

        Where a pool's lists differ in their targets, each list's is moved to the pool's mean.
        """
        labels, members, width = self.groups.signatures, self.members.tocoo(), len(self.groups) + 1
        labelled = scipy.sparse.csr_array(labels.labelled[:, None] * 1.0)
        moves = (self._means(self.targets.shares)[members.col] - self.targets.shares[members.row]).round(12)
        pairs, groups = np.nonzero(moves)
        shape = self.members.shape[0], len(self.pools) * width
        moved = sparse(
            members.row[pairs], members.col[pairs] * width + groups + 1, shape, moves[pairs, groups]
        )
        parts = scipy.sparse.hstack([labelled, labels.parts], "csr")
        return scipy.sparse.csr_array(
            scipy.sparse.kron(self.members, parts, "csr") + scipy.sparse.kron(moved, labelled, "csr")
        )

    def signatures(self, first: int, lists: Ranked) -> Ints:
        """Each slot's row of the `matrix`, in a block of lists whose first has this number."""
        starts = self.cells[first : first + lists.n_users] * np.int32(len(self.groups.signatures.labelled))
        signatures = np.repeat(starts, lists.lengths)
        signatures += self.target.signatures_in(self.groups, first, lists)
        return signatures

    def credited_shares(self, lists: Ranked, problem: Problem) -> Floats:
        """Pools × groups: the shares of the lists' exposure, with the attribute's own credit."""

        def of_block(first: int, block: Ranked) -> Floats:
            traffic = problem.run.traffic
            block = with_traffic(block, None if traffic is None else traffic[first : first + block.n_users])
            groups, labelled = self.target.labelled(self.groups, first, block)
            units = credited(labelled, exposure_units(block, problem.attention), groups)
            return np.asarray(
                np.bincount(self.signatures(first, block), units, self.matrix.shape[0]) @ self.matrix
            )

        totals = np.reshape(sum(lists.map_blocks(of_block), np.zeros(1)), (len(self.pools), -1))
        return np.asarray(totals[:, 1:] / np.where(totals[:, :1] > 0, totals[:, :1], 1))


def layers_of(problem: Problem) -> list[Layer]:
    """One for each attribute that has a target. There are none unless the lists are sliced."""
    log, aims = problem.run.log, [(groups, target) for groups, target in problem.aims if not target.is_free]
    if not (log and log.slices and aims):
        return []
    weights = (problem.candidates.lengths > 0) * (
        1.0 if problem.list_weights is None else problem.list_weights
    )
    is_shown, pools, in_pools = weights > 0, list[Pool](), []
    for columns in log.slices:
        slices, of_list = log.sliced_by(columns, is_shown)
        found, of_slice = pools_of(slices, np.bincount(of_list[is_shown], minlength=len(slices)))
        in_pools.append(of_slice[of_list] + len(pools))
        pools += found
    if len(pools) > MAX_SLICES:
        raise InputError(
            f"{len(pools):,} slices have {RARE_BELOW} lists or more, and the limit is {MAX_SLICES:,}. Give "
            f"{option('slice')} columns with fewer values."
        )

    def layer(groups: Groups, target: Target) -> Layer:
        rows = target.by_list.of_list if target.by_list else np.zeros(len(weights), np.int32)
        found, cells = combinations([rows, *in_pools], is_shown)
        refuse_too_many_cells(
            len(found), groups.signatures.members.indptr[-1] + len(groups), "sets of labels"
        )
        numbers = np.repeat(np.arange(len(found)), len(in_pools))
        members = sparse(numbers, found[:, 1:].ravel(), (len(found), len(pools)), np.ones(len(numbers)))
        targets = Shares._make(
            part[found[:, 0]] for part in (target.by_list.rows if target.by_list else target.as_row)
        )
        return Layer(groups, target, pools, cells, targets, members, weights)

    return [layer(*aim) for aim in aims]


def slot_signatures(
    layers: Sequence[Layer], first_signature: int, candidates: Ranked, problem: Problem
) -> Ints:
    """Slots × layers. The first layer's signatures are numbered from `first_signature`, and the others
    follow."""
    starts = np.cumsum([first_signature, *(layer.matrix.shape[0] for layer in layers[:-1])]).astype(np.int32)

    def of_block(first: int, block: Ranked) -> Ints:
        signatures = np.empty((len(block.items), len(layers)), np.int32)
        for place, layer in enumerate(layers):
            np.add(layer.signatures(first, block), starts[place], out=signatures[:, place])
        return signatures.ravel()

    builder = ArrayBuilder(np.int32, problem.storage)
    for signatures in candidates.map_blocks(of_block):
        builder.append(signatures)
    return builder.array().view(np.uint32).reshape(-1, len(layers))
