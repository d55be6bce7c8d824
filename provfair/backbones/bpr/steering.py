"""`--lambda auto`: move the shares that the regularizer aims at until top-k exposure meets the target."""

import numpy as np

from provfair.data.arrays import Floats

LAMBDA = 0.5
TOLERANCE = 0.002
"""The ΔE up to which an epoch counts as on target."""

_INTEGRAL_GAIN, _PROPORTIONAL_GAIN = 0.02, 0.06
_STALLED, _FASTER, _SLOWER = 0.85, 1.4, 0.5
_MIN_MULTIPLIER, _MAX_MULTIPLIER = 0.5, 16.0
_MAX_LIFT = 2.0
_SMOOTHING = 0.002


class Steering:
    """A proportional-integral controller with one *lift* per group: how far its aim is above its share.

    A shift in scores multiplies exposure, so the error is the log of target over exposure, which
    gives small groups and large ones the same gain. The proportional part makes up for the averaged model's
    lag. Eq. 10 only ever lifts, so a group with too much exposure is lowered by lifting all the others.

    The response differs tenfold between data sets, so each group's gains have a multiplier that rises
    while its error stalls, and falls when it overshoots.
    """

    def __init__(self, target: Floats, interaction_shares: Floats) -> None:
        self._target = target
        self._interaction_shares = interaction_shares
        self._lifts: Floats = np.zeros(len(target))
        self._error: Floats = np.zeros(len(target))
        self._multiplier: Floats = np.ones(len(target))

    def aim(self, exposure: Floats | None) -> Floats:
        """The shares to aim at in the next epoch, given the exposure after the last."""
        if exposure is None:
            return self._interaction_shares + self._lifts
        error = np.clip(np.log((self._target + _SMOOTHING) / (exposure + _SMOOTHING)), -1, 1)
        overshot, stalled = error * self._error <= 0, np.abs(error) > _STALLED * np.abs(self._error)
        if self._error.any():
            change = np.select([overshot, stalled], [_SLOWER, _FASTER], 1.0)
            self._multiplier = np.clip(self._multiplier * change, _MIN_MULTIPLIER, _MAX_MULTIPLIER)
        self._error = error
        push = self._multiplier * error
        self._lifts = _from_zero(self._lifts + _INTEGRAL_GAIN * push)
        return self._interaction_shares + _from_zero(self._lifts + _PROPORTIONAL_GAIN * push)


def _from_zero(lifts: Floats) -> Floats:
    return np.asarray(np.minimum(lifts - lifts.min(), _MAX_LIFT))
