"""The constraints as an integer program, for problems so small that prices cannot settle on whole slots.

Each variable says whether one of a user's candidates takes a place in one *tier*: the positions of that
user's list that have the same attention, or a position that is fixed.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from provfair.data.arrays import Bools, Floats, Ints, Sparse, sparse
from provfair.rerankers.balance.descent import ACCURACY
from provfair.rerankers.balance.one_list import EMPTY, NO_LIMIT, indices_of
from provfair.rerankers.balance.ranker import Measured, Ranker
from provfair.rerankers.balance.rows import ConstraintMatrix

MAX_VARIABLES = 5000
"""Up to this size HiGHS mostly answers within a second, and a hard program takes some tens of seconds."""

# The search is limited by its nodes. Under a limit on time, the lists would depend on the machine.
_WORK_TO_DECIDE = 1_000_000  # nodes × variables, to find any lists or to prove that there are none
_NODES_TO_IMPROVE = 30  # the best lists come early, and the rest of a search only confirms them
_FEASIBILITY_TOLERANCE = 1e-9  # HiGHS's default would let a floor be missed by more than rounding

_Block = tuple[Sparse, Floats | Ints | float, Floats | Ints | float]


def n_variables(ranker: Ranker, rows: ConstraintMatrix) -> int:
    """About how many the program would have. The Gini takes one for each pair of providers."""
    n_tiers = len(np.unique(ranker.rules.attention))
    return len(ranker.candidates.items) * n_tiers + len(rows.gini.owners) ** 2 // 2


class ExactProgram:
    """The lists keep the lengths, and the fixed slots, of those that the ranker starts from."""

    def __init__(self, ranker: Ranker, rows: ConstraintMatrix) -> None:
        self._ranker, self._start = ranker.ranked_by(rows.of_item, np.zeros(rows.matrix.shape[0]))
        self._rows, candidates = rows, ranker.candidates
        assert candidates.scores is not None
        users, positions, slots = zip(*_tiers(self._ranker), strict=True)
        self._tiers = np.repeat(np.arange(len(users)), list(map(len, slots)))
        self._tier_sizes = np.array(list(map(len, positions)))
        self._places = np.repeat(ranker.list_offsets[list(users)], self._tier_sizes) + np.concatenate(
            positions
        )
        self._users, self._slots = np.array(users)[self._tiers], np.concatenate(slots)
        self._indices = self._slots - candidates.offsets[self._users]
        self._units = ranker.rules.attention[[tier[0] for tier in positions]][self._tiers]
        if ranker.traffic is not None:
            self._units = self._units * ranker.traffic[self._users]
        utilities = candidates.scores.astype(np.float64)
        self._gains = self._units * (utilities[self._slots] - utilities[self._slots - self._indices])
        self._signatures = rows.of_item[candidates.items[self._slots]]

    def solve(self, leeway: float, must_decide: bool) -> tuple[tuple[Ranker, Measured] | None, bool]:
        """The ranker that holds the best lists found, with their sums, and whether none can exist.

        An exact target may be missed by `leeway`. Unless it `must_decide`, the search is short.
        """
        totals = (scipy.sparse.diags_array(self._units) @ self._rows.matrix[self._signatures]).T.tocsr()
        blocks = [*self._list_rules(), *self._ranges(totals, leeway), *self._gini(totals)]
        scale = self._ranker.scale
        chosen, is_infeasible = _minimize(
            -self._gains / scale, self._start.utility / scale, blocks, must_decide
        )
        if chosen is None:
            return None, is_infeasible
        assert self._ranker.lists is not None
        lists = self._ranker.lists.copy()
        lists[self._places] = self._indices[chosen]
        exposure = np.bincount(self._signatures, self._units * chosen, len(self._start.exposure))
        measured = Measured(exposure.astype(np.float64), float(self._gains @ chosen))
        return (replace(self._ranker, lists=lists), measured), False

    def _list_rules(self) -> Iterator[_Block]:
        rules, variables = self._ranker.rules, np.arange(len(self._slots))

        def sums_by(keys: Ints, members: Ints = variables) -> Sparse:
            distinct, numbers = np.unique(keys, return_inverse=True)
            return sparse(numbers, members, (len(distinct), len(variables)))

        yield sums_by(self._tiers), self._tier_sizes, self._tier_sizes
        yield sums_by(self._slots), 0, 1
        if rules.max_changes != NO_LIMIT:
            new = np.flatnonzero(self._indices >= len(rules.attention))
            yield sums_by(self._users[new], new), 0, rules.max_changes
        if len(rules.most):
            links = np.ones(len(rules.classes)), rules.classes, rules.class_offsets
            members, classes = scipy.sparse.csr_array(links)[
                self._ranker.candidates.items[self._slots]
            ].nonzero()
            pairs = self._users[members] * len(rules.most) + classes
            yield sums_by(pairs, members), 0, rules.most[np.unique(pairs) % len(rules.most)]

    def _ranges(self, totals: Sparse, leeway: float) -> Iterator[_Block]:
        """Each bound as total − bound × base, where the base is another row's total or a constant."""
        rows, whole = self._rows, float(self._start.exposure.sum())
        slack = rows.slack * rows.guards + leeway * rows.is_approximate
        bases = scipy.sparse.vstack([totals, scipy.sparse.csr_array((1, totals.shape[1]))], "csr")[rows.base]
        for sign, bounds in ((1, rows.low - slack), (-1, rows.high + slack)):
            bound = np.flatnonzero(np.isfinite(bounds))
            matrix = totals[bound] - scipy.sparse.diags_array(bounds[bound]) @ bases[bound]
            yield sign * matrix, sign * bounds[bound] * whole * (rows.base[bound] < 0), np.inf

    def _gini(self, totals: Sparse) -> Iterator[_Block]:
        """The gaps between all pairs of n providers add up to the index × n × their total exposure."""
        if self._rows.max_gini is None:
            return
        exposure = totals[self._rows.gini.rows]
        first, second = np.triu_indices(n := exposure.shape[0], 1)
        differences, gaps = exposure[first] - exposure[second], scipy.sparse.eye_array(len(first))
        for sign in (1, -1):
            yield scipy.sparse.hstack([sign * differences, gaps]), 0, np.inf
        allowed = np.append(self._rows.max_gini * n * exposure.sum(axis=0), -np.ones(len(first)))
        yield scipy.sparse.csr_array(allowed[None]), 0, np.inf


def _tiers(ranker: Ranker) -> Iterator[tuple[int, Ints, Ints]]:
    """Each tier's user, its positions, and the slots of the candidates that may fill them, best first."""
    assert ranker.lists is not None
    offsets = ranker.candidates.offsets
    for user in np.flatnonzero(ranker.candidates.lengths).tolist():
        stored = ranker.lists[ranker.list_offsets[user] : ranker.list_offsets[user + 1]]
        attention = ranker.rules.attention[: len(stored)]
        is_free = (stored >= 0) & (ranker.traffic is None or ranker.traffic[user] > 0)
        for position in np.flatnonzero(~is_free & (stored != EMPTY))[:, None]:
            yield user, position, offsets[user] + indices_of(stored[position])
        for level in np.unique(attention[is_free]):
            yield user, np.flatnonzero(is_free & (attention == level)), np.arange(*offsets[user : user + 2])


def _minimize(
    costs: Floats, constant: float, blocks: list[_Block], must_decide: bool
) -> tuple[Bools | None, bool]:
    """The best choices found, and whether none can exist. Columns after the choices are continuous."""
    import highspy  # not SciPy's copy of HiGHS, which may print to standard output

    n_columns = max(matrix.shape[1] for matrix, _, _ in blocks)
    highs: Any = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("mip_max_nodes", _NODES_TO_IMPROVE)
    highs.setOptionValue("mip_rel_gap", ACCURACY)
    highs.setOptionValue("mip_feasibility_tolerance", _FEASIBILITY_TOLERANCE)
    choices = np.arange(len(costs), dtype=np.int32)
    highs.addVars(n_columns, np.zeros(n_columns), np.where(np.arange(n_columns) < len(costs), 1, np.inf))
    highs.changeColsIntegrality(len(costs), choices, np.ones(len(costs), np.uint8))
    highs.changeColsCost(len(costs), choices, costs)
    highs.changeObjectiveOffset(constant)
    for matrix, low, high in blocks:
        cells, n_rows = matrix.tocsr(), matrix.shape[0]
        bounds = np.full(n_rows, low, np.float64), np.full(n_rows, high, np.float64)
        highs.addRows(n_rows, *bounds, cells.nnz, cells.indptr[:-1], cells.indices, cells.data)
    highs.run()
    is_open = highs.getModelStatus() != highspy.HighsModelStatus.kInfeasible
    if must_decide and is_open and not highs.getSolution().value_valid:
        highs.setOptionValue("mip_max_nodes", _WORK_TO_DECIDE // n_columns)
        highs.setOptionValue("mip_max_improving_sols", 1)
        highs.run()
    if not (solution := highs.getSolution()).value_valid:
        return None, highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible
    return np.array(solution.col_value[: len(costs)]) > 0.5, False
