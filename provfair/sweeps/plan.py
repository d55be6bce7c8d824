"""What a sweep will run, settled and checked before any of it is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from provfair.core.errors import OptionError
from provfair.core.options import take
from provfair.core.spelling import option
from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.evaluation.rules import Rule
from provfair.rerankers import RERANKERS
from provfair.sweeps.grid import Setting, honours, key_of_stages, settings_of, stages_to_run
from provfair.sweeps.trial import Aim
from provfair.sweeps.vary import SKIP, Axes

WALK_STEPS = 10
NO_CHANGE: Axes = {("rerank", "method"): [SKIP]}


@dataclass(frozen=True, eq=False)
class SweepPlan:
    """`run` is the input without the stages that the settings run again."""

    run: Run
    aim: Aim
    settings: Sequence[Setting]
    seeds: Sequence[int]

    @classmethod
    def of(cls, run: Run, axes: Axes, aim: Aim, seeds: Sequence[int]) -> "SweepPlan":
        stages = stages_to_run(run, axes, len(seeds))
        plan = cls(run.before(stages[0]), aim, settings_of(run, axes, stages, len(seeds)), seeds)
        context = aim.context(run)
        groups = context.groups
        distinct = {key_of_stages([stage]): stage for setting in plan.settings for stage in setting.stages}
        for stage in distinct.values():
            options = stage.options
            groups.minority(options.get("group"))
            target = run.target(groups, options["target"]) if options.get("target") else context.target
            if stage.name == "rerank":
                own = take(RERANKERS[options["method"]], dict(options))
                own.check(run, groups, target, context.k)
        return plan

    def pipelines(self, stages: Sequence[Stage]) -> list[list[Stage]]:
        """These stages with all their options, for each seed."""
        return [[_honoured(self.aim.completed(stage, seed)) for stage in stages] for seed in self.seeds]

    @property
    def models(self) -> list[Sequence[Stage]]:
        """Each setting's stages before re-ranking. The first one's lists are the baseline."""
        return [[stage for stage in s.stages if stage.name != "rerank"] for s in self.settings]

    def refuse_unanswerable(self, rules: Sequence[Rule], regrouped: bool) -> None:
        """What cannot be chosen without the test split, or made again by a command."""
        if regrouped and any(self.models):
            raise OptionError(
                f"{option('providers')} gives a run other groups for re-ranking only, and this sweep "
                "trains. Give it to `provfair prepare`."
            )
        if self.aim.on_validation:
            return
        remedy = (
            f"Sweep a run that has one: `provfair prepare` makes it, or takes it as {option('validation')}."
        )
        if any(model != self.models[0] for model in self.models):
            raise OptionError(f"Models are compared on a validation split, and there is none. {remedy}")
        for rule in rules:
            if rule.needs_test:
                raise OptionError(
                    f"The rule {rule.text} needs a validation split, since the test split must not choose a "
                    f"setting. Leave it out to choose by score kept. {remedy}"
                )


def _honoured(stage: Stage) -> Stage:
    """The stage without the sweep's options that its method would refuse. They still say how to measure."""
    method = stage.options.get("method", "")
    return Stage(
        stage.name,
        {name: value for name, value in stage.options.items() if honours(stage.name, method, name)},
    )


def walk(gap: float, rules: Sequence[Rule]) -> Axes:
    """No change, then `balance` in even steps from this ΔE to none, with one step at the gate's limit.

    >>> walk(0.02, [Rule.parse("delta_e<=0.005")])["rerank", "tolerance"]
    ['0.018', '0.016', '0.014', '0.012', '0.01', '0.008', '0.006', '0.005', '0.004', '0.002', '0.0']
    """
    places = 2 - math.floor(math.log10(max(gap, 1e-4)))
    steps = {round(gap * step / WALK_STEPS, places) for step in range(WALK_STEPS)}
    steps |= {
        r.constant for r in rules if r.metric == "delta_e" and r.factor is None and 0 < r.constant < gap
    }
    tolerances = [str(step) for step in sorted(steps, reverse=True)]
    return {("rerank", "method"): [SKIP, "balance"], ("rerank", "tolerance"): tolerances}
