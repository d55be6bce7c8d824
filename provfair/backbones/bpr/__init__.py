"""Bayesian personalized ranking, the default backbone."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from provfair.backbones.base import Backbone, Fit, Task
from provfair.backbones.monitor import Monitor
from provfair.core.errors import DivergedError, InputError, OptionError
from provfair.core.limits import MAX_BATCH_SIZE, MAX_DRAWS, MAX_FACTORS
from provfair.core.options import Option
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Floats
from provfair.data.groups import Groups

LAMBDA = 0.5
TOLERANCE = 0.002
"""The ΔE up to which an epoch counts as on target."""

_INTEGRAL_GAIN, _PROPORTIONAL_GAIN = 0.02, 0.06
_STALLED, _FASTER, _SLOWER = 0.85, 1.4, 0.5
_MIN_MULTIPLIER, _MAX_MULTIPLIER = 0.5, 16.0
_MAX_LIFT = 2.0
_SMOOTHING = 0.002

_MAX_EPOCHS, _EPOCHS_WITHOUT_VALIDATION = 100, 25
_FACTORS, _FACTORS_FOR_MANY_ROWS, _MANY_ROWS = 96, 64, 500_000
_MIN_GAIN = 0.01
_RATE_FOR_ONE_INTERACTION, _MAX_RATE = 0.002, 0.025
# A model that scores every item alike has a loss of log 2. A uniform start adds up to √factors.
_DIVERGED_LOSS = 3 * math.log(2)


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


@dataclass(frozen=True)
class BPR(Backbone):
    """Bayesian personalized ranking: matrix factorization, with Boratto's regularizer as an option.

    It learns to score each user's observed items above unobserved ones (Rendle et al. 2009), by minibatch
    Adam. `kernel.py` states the loss. An epoch costs interactions × negatives × hardest_of × factors.
    """

    lambda_: Annotated[
        float | Literal["auto"],
        Option(
            "Weight of the fairness regularizer; its effect depends on the data. With auto, training steers "
            "exposure onto the target.",
            low=0,
            high=1,
        ),
    ] = 0.0
    epochs: Annotated[
        int | None,
        Option(
            f"Maximum number of epochs. By default {_MAX_EPOCHS}, "
            f"or {_EPOCHS_WITHOUT_VALIDATION} with no validation items to stop early on.",
            low=1,
        ),
    ] = None
    patience: Annotated[
        int,
        Option(f"Stop when this many epochs raise validation NDCG by less than {_MIN_GAIN:.0%}.", low=1),
    ] = 10
    factors: Annotated[
        int | None,
        Option(
            f"Embedding dimension. By default {_FACTORS}, "
            f"or {_FACTORS_FOR_MANY_ROWS} past {_MANY_ROWS:,} users and items.",
            low=1,
            high=MAX_FACTORS,
        ),
    ] = None
    learning_rate: Annotated[
        float | None,
        Option(
            f"Adam's step size. By default {_RATE_FOR_ONE_INTERACTION} × √(interactions per user), "
            f"up to {_MAX_RATE}.",
            above=0,
            high=1_000_000,
        ),
    ] = None
    momentum: Annotated[float, Option("Adam's β₁.", low=0, below=1)] = 0.5
    weight_decay: Annotated[float, Option("Strength of L2 regularization.", low=0, high=1)] = 0.036
    batch_size: Annotated[int, Option("Triplets per optimizer step.", low=1, high=MAX_BATCH_SIZE)] = 8192
    negatives: Annotated[int, Option("Sampled negatives per interaction.", low=1, high=MAX_DRAWS)] = 3
    hardest_of: Annotated[
        int,
        Option(
            "Hard negative sampling: use the highest-scoring of N sampled negatives.", low=1, high=MAX_DRAWS
        ),
    ] = 5
    averaging: Annotated[
        float, Option("Decay per epoch of the moving average of the weights.", low=0, below=1)
    ] = 0.8
    init: Annotated[
        Literal["normal", "uniform"], Option("Initialize the embeddings from N(0, 0.01²) or U[0, 1].")
    ] = "normal"
    preset: Annotated[
        Literal["paper"] | None, Option("Use Boratto's published settings for the options not given.")
    ] = None

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": {
            "epochs": 100,
            "factors": 100,
            "learning_rate": 0.01,
            "momentum": 0.9,
            "batch_size": 1024,
            "negatives": 10,
            "hardest_of": 1,
            "averaging": 0.0,
            "init": "uniform",
        }
    }

    @property
    def aims_at_target(self) -> bool:
        return self.lambda_ != 0

    def fit(self, task: Task) -> Fit:
        from provfair.backbones.bpr.trainer import Trainer, regularizer_of

        epochs = self.epochs or (_MAX_EPOCHS if len(task.run.validation) else _EPOCHS_WITHOUT_VALIDATION)
        # A user's batch grows with their history, and Adam's rate should grow as its square root.
        rate = _RATE_FOR_ONE_INTERACTION * math.sqrt(len(task.run.train) / task.shape[0])
        learning_rate = self.learning_rate or round(min(rate, _MAX_RATE), 4)
        factors = self.factors or (_FACTORS_FOR_MANY_ROWS if sum(task.shape) > _MANY_ROWS else _FACTORS)
        lambda_ = LAMBDA if self.lambda_ == "auto" else self.lambda_
        attributes, aims, controllers = self._regularized(task)
        trainer = Trainer(task, self, factors=factors, learning_rate=learning_rate, lambda_=lambda_)
        # With steering only epochs on target count, so even a slight gain must reset the patience.
        min_gain, tolerance = (0.0, TOLERANCE) if controllers else (_MIN_GAIN, None)
        monitor = Monitor(task, epochs, self.patience, min_gain=min_gain, tolerance=tolerance)
        for epoch in monitor:
            for place, controller in enumerate(controllers):
                exposure = monitor.latest.exposure
                aims[place] = controller.aim(None if exposure is None else exposure[place])
            loss = trainer.epoch(regularizer_of(attributes, aims), monitor.tick)
            self._refuse_divergence(loss, epoch, factors, learning_rate)
            monitor.record(trainer.average, loss)
        fit = monitor.fit(epochs=epochs, factors=factors, learning_rate=learning_rate)
        return replace(fit, notes=[*fit.notes, *self._short_of_target(task, monitor.best.exposure)])

    def _short_of_target(self, task: Task, exposure: Sequence[Floats] | None) -> Iterator[str]:
        """A fixed λ never looks at exposure, so it can end far from the target, or further than λ = 0."""
        if self.lambda_ in (0, "auto") or exposure is None:
            return
        for (groups, target), shares in zip(task.goals, exposure, strict=True):
            group = int(np.argmax(target.shares - shares))
            if target.shares[group] - shares[group] > TOLERANCE:
                worse = f" After upsampling, it can do worse than {option('lambda_', 0)}."
                yield (
                    f"{option('lambda_', format(self.lambda_, 'g'))} leaves {quoted(groups.names[group])} "
                    f"with {shares[group]:.2%} of exposure, against a target of {target.shares[group]:.2%}."
                    f"{worse if len(task.run.added) else ''} {option('lambda_', 'auto')} steers by exposure."
                )

    def _regularized(self, task: Task) -> tuple[list[Groups], list[Floats], list[Steering]]:
        """The attributes in Eq. 10, their target shares, and with auto the controllers that adjust those."""
        attributes, aims, controllers = [], [], []
        for groups, target in task.goals if self.aims_at_target else ():
            if target.is_free:
                raise OptionError(
                    f"{option('lambda_')} has nothing to aim at with {option('target', 'none')}."
                )
            shares = groups.shares(task.pairs.item_counts(len(task.run.catalog.items)))
            if shares is None:
                raise InputError(
                    f"No training interaction is with an item that has a {quoted(groups.by)} label, so "
                    f"{option('lambda_')} has nothing to act on. Check the ids in the provider table."
                )
            attributes.append(groups)
            aims.append(target.shares)
            if self.lambda_ == "auto":
                controllers.append(Steering(target.shares, shares))
        return attributes, aims, controllers

    def _refuse_divergence(self, loss: float, epoch: int, factors: int, learning_rate: float) -> None:
        if not loss < _DIVERGED_LOSS + (math.sqrt(factors) if self.init == "uniform" else 0):
            or_lambda = f", or a lower {option('lambda_')}" if self.aims_at_target else ""
            raise DivergedError(
                f"Training diverged in epoch {epoch}: the loss is {loss:.3g}, where guessing gives 0.69. "
                f"Try a {option('learning_rate')} below {learning_rate:g}{or_lambda}."
            )
