"""The search for the boosts that bring each group's exposure within its bounds.

The boosts are the multipliers of a linear program: the highest position-weighted score, subject to the
bounds. Its dual is the boosted score of everyone's best lists: convex in the multipliers, with each group's
excess exposure for a gradient. So one pass over the candidates gives both, and L-BFGS-B walks downhill.

A share could also be raised by replacing other groups' items with unlabelled ones. So the last constraint is
that labelled items keep their exposure, and its multiplier is a boost for all of them.

Where many users flip at the same boost, the dual has a crease and exposure jumps past the target. A little
jitter, fixed for each user, spreads those flips out. It starts wide enough to walk along the crease and
shrinks until it only decides ties.

With many users, a sample of them finds the way. A pass over all then shows how far the sample's shares are
off, and the sample is searched again for aims that allow for it. So a few passes are enough.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from provfair.core.progress import Progress, Update, silent
from provfair.data.arrays import Floats
from provfair.rerankers.balance.boosted import Candidates, Units
from provfair.rerankers.balance.bounds import Bounds

MET = 1e-4
"""Lists this near an exact target have met it."""

_PRECISION = 1e-5  # for each group: many cannot all land as near as two
_ROUNDING = 1e-12
_JITTERS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)  # in typical ranges of a user's scores
_LARGEST_BOOST = 1e4  # in the widest range of a user's scores
_ROUNDS = 8
_GUIDED_PASSES = 8
_SAMPLE_STUCK = 1e-3  # a residual that is no sampling error
_LABELLED_SLACK = 5e-4  # the exposure that labelled items may lose, or one list's if that is more


@dataclass(frozen=True, eq=False)
class Trial:
    """The lists that some boosts per kind of item give. Amounts are means over users.

    `shares` follow the groups' credit, and `item_shares` are always by item. `labelled` is the part of the
    exposure that goes to any group.
    """

    boosts: Floats
    jitter: float
    shares: Floats
    item_shares: Floats
    labelled: float
    score: float
    boosted_score: float


def try_boosts(candidates: Candidates, boosts: Floats, jitter: float = 0) -> Trial:
    groups, users = candidates.kinds.groups, candidates.spread.users
    sums, units = candidates.sums(boosts, jitter), Units.of(groups, candidates.spread, boosts, jitter)
    by_item = groups.parts.T @ (sums.exposure * units.exposure)
    credited = (
        by_item if groups.credit == "item" else groups.counts.T @ (sums.provider_exposure * units.exposure)
    )
    shares, item_shares = (amounts / (amounts.sum() or 1) for amounts in (credited, by_item))
    totals = by_item.sum(), sums.score * units.score, sums.boosted_score * units.score
    return Trial(boosts, jitter, shares, item_shares, *(float(total) / users for total in totals))


class _Visit(NamedTuple):
    """The lists at some multipliers, how far from optimal they are, and the dual there."""

    trial: Trial
    residual: float
    value: float
    gradient: Floats


class _FinishedError(Exception):
    """Ends a descent from inside its objective."""


class Search:
    """One search. `best` is the nearest trial so far and, of equally near ones, the highest scoring."""

    def __init__(self, candidates: Candidates, bounds: Bounds, plain: Trial, progress: Progress) -> None:
        self.best = plain
        self.is_infeasible = False
        self._candidates, self._bounds, self._plain, self._progress = candidates, bounds, plain, progress
        self._passes = 0
        self._precision = min(_PRECISION * len(plain.shares), 0.7 * MET)
        self.least, self.most = plain.shares, plain.shares
        """The lowest and the highest share that each group has been seen to get."""
        # One constraint per multiplier: sign × (the group's share − edge) is at least 0, or is 0 if exact.
        floors = np.flatnonzero((bounds.low > 0) | bounds.is_exact)
        caps = np.flatnonzero((bounds.high < 1) & (not bounds.is_exact))
        self._groups = np.concatenate([floors, caps])
        self._signs = np.repeat([1.0, -1.0], [len(floors), len(caps)])
        self._edges = np.concatenate([bounds.low[floors], bounds.high[caps]])
        self._multipliers: Floats = np.zeros(len(self._edges) + 1)
        self._may_lose = min(max(_LABELLED_SLACK, 1 / candidates.spread.users), plain.labelled / 2) or MET
        self._allowance: Floats = np.zeros(len(self._edges))
        self.largest_step = len(plain.shares) / max(candidates.spread.users * plain.labelled, 1)
        """How far shares can move when one user for each group flips. A wider miss has another cause."""
        sample = candidates.sample
        self._guide: Search | None = (
            Search(sample, bounds, try_boosts(sample, plain.boosts), silent) if sample else None
        )

    @property
    def miss(self) -> float:
        return float(np.abs(self._bounds.misses(self.best.shares)).max())

    def consider(self, trial: Trial) -> None:
        def merit(trial: Trial) -> tuple[float, float]:
            return round(float(np.linalg.norm(self._bounds.misses(trial.shares))), 12), -trial.score

        if self._is_honest(trial):
            self.best = min(self.best, trial, key=merit)
            self.least, self.most = np.minimum(self.least, trial.shares), np.maximum(self.most, trial.shares)

    def run(self) -> "Search":
        if self.miss > _ROUNDING and (self._is_creased() or self._settle(0) > MET) and not self.is_infeasible:
            for jitter in _JITTERS:
                self._settle(jitter * self._candidates.spread.typical)
        return self

    def _is_creased(self) -> bool:
        """Whether the sample already shows that it takes jitter."""
        guide = self._guide
        return guide is not None and guide._settle(0) > _SAMPLE_STUCK and not guide.is_infeasible

    def _is_honest(self, trial: Trial) -> bool:
        return trial.labelled > 0 and trial.labelled >= self._plain.labelled - self._may_lose

    def _settle(self, jitter: float) -> float:
        """Descend, and aim again while the lists end outside the bounds. Returns the last residual."""
        bounds, step = self._bounds, jitter or self._candidates.spread.typical
        by_provider = self._candidates.kinds.groups.credit == "provider"
        margin, gain = min(self._precision, bounds.room), 1.0
        correction: Floats | None = None
        for _ in range(_ROUNDS if self._is_sharp(jitter) else 2):
            aims = np.append(self._edges + self._signs * margin + self._allowance, 0)
            residual, self._multipliers, trial = self._descend(aims, step, jitter)
            outside = float(np.abs(bounds.misses(trial.shares)).max())
            is_within = outside <= (MET if bounds.is_exact else _ROUNDING)
            if (is_within and self._is_honest(trial)) or self.is_infeasible:
                break
            if by_provider and outside > 2 * residual:
                previous, correction = correction, self._allowance_at(trial) - self._allowance
                if previous is not None and (change := previous - correction).any():  # Aitken's relaxation
                    gain = float(np.clip(gain * (previous @ change) / (change @ change), 0.1, 3))
                self._allowance = self._allowance + gain * correction
            elif margin < bounds.room / 2 and self._is_sharp(jitter) and residual < self.largest_step:
                margin = min(2 * margin + outside, bounds.room / 2)
            else:
                break
        return residual

    def _allowance_at(self, trial: Trial) -> Floats:
        """The dual counts by item. This is how far from each edge it should aim, for credit by provider."""
        ratios = (trial.item_shares + _PRECISION) / (trial.shares + _PRECISION)
        aims: Floats = self._edges * ratios[self._groups]
        return (aims / aims.sum() if self._bounds.is_exact else aims) - self._edges

    def _is_sharp(self, jitter: float) -> bool:
        """Whether the jitter is too small to do more than decide ties."""
        return jitter <= _JITTERS[-1] * self._candidates.spread.typical

    def _levels(self, trial: Trial) -> Floats:
        """What the constraints bound: groups' shares, and then the exposure that labelled items gained."""
        return np.append(trial.item_shares[self._groups], trial.labelled - self._plain.labelled)

    def _descend(self, aims: Floats, step: float, jitter: float) -> tuple[float, Floats, Trial]:
        """Walk down the dual. Returns how near to optimal it came, and the multipliers and lists there."""
        kinds, spread = self._candidates.kinds.groups, self._candidates.spread
        is_share = np.arange(len(aims)) < len(self._groups)
        is_exact, signs = is_share & self._bounds.is_exact, np.append(self._signs, 1)
        # The last constraint is met anywhere within its slack, which is wider than a share's precision.
        strictness = np.where(is_share, 1, self._precision / self._may_lose)
        # A small group's exposure answers a boost less, so its multiplier moves in longer steps.
        sizes = np.maximum(aims, np.append(self._plain.shares[self._groups], 1 - self._plain.labelled))
        scales = 0.1 * step / np.sqrt(np.clip(sizes, 1e-4, 1))
        nearest = np.inf, self._multipliers, self._plain
        origin: list[float] = []

        def visit(multipliers: Floats) -> _Visit:
            nonlocal nearest
            prices, lift = (signs * multipliers)[:-1], multipliers[-1]
            per_group = np.bincount(self._groups, prices, len(kinds))
            trial = self._try(kinds.parts @ per_group + (lift - prices @ aims[:-1]) * kinds.labelled, jitter)
            slack = signs * (self._levels(trial) - aims)
            violations = np.where(is_exact | (multipliers > 0), slack, np.minimum(slack, 0))
            residual = float(np.abs(strictness * violations).max())
            if residual <= nearest[0] and trial.labelled > 0:
                nearest = residual, multipliers, trial
            value = trial.boosted_score - lift * (self._plain.labelled + aims[-1])
            # No lists score below this, so a dual below it proves that none meet the bounds.
            self.is_infeasible = value < -1.001 * spread.mean - jitter
            if nearest[0] <= self._precision or self.is_infeasible:
                raise _FinishedError
            return _Visit(trial, residual, value, slack * np.where(is_share, trial.labelled, 1))

        def dual(steps: Floats) -> tuple[float, Floats]:
            _, _, value, gradient = visit(steps * scales)
            origin.append(value)
            return (value - origin[0]) / step, gradient * scales / step

        largest = _LARGEST_BOOST * spread.widest / scales
        with suppress(_FinishedError):
            self._follow_guide(aims, step, jitter, visit)
            scipy.optimize.minimize(
                dual,
                nearest[1] / scales,
                jac=True,
                method="L-BFGS-B",
                bounds=scipy.optimize.Bounds(np.where(is_exact, -largest, 0), largest),
                options={"maxcor": 30, "maxfun": 100 + 5 * len(aims), "maxls": 30, "ftol": 0, "gtol": 0},
            )
        return nearest

    def _follow_guide(
        self, aims: Floats, step: float, jitter: float, visit: Callable[[Floats], _Visit]
    ) -> None:
        """Visit the multipliers that the sample proposes, for as long as they come nearer."""
        if (guide := self._guide) is None:
            return
        bias: Floats = np.zeros(len(aims))
        previous = np.inf
        for _ in range(_GUIDED_PASSES):
            _, proposed, sampled = guide._descend(aims + bias, step, jitter)
            if guide.is_infeasible:
                return
            guide._multipliers = proposed
            trial, residual, _, _ = visit(proposed)
            if residual >= previous:
                return
            previous, bias = residual, guide._levels(sampled) - self._levels(trial)

    def _try(self, boosts: Floats, jitter: float) -> Trial:
        self._passes += 1
        self._progress(Update("Searching for boosts", self._passes))
        trial = try_boosts(self._candidates, boosts, jitter) if jitter or boosts.any() else self._plain
        if self._is_sharp(jitter):
            self.consider(trial)
        return trial
