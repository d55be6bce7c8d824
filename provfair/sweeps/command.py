"""The shell command that makes one setting's lists from the sweep's input, and gates them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from provfair.data.stages import STAGE_ORDER, Stage
from provfair.data.target import DEFAULT
from provfair.evaluation.rules import Rule
from provfair.metrics.inputs import BASELINE
from provfair.pipeline.plan import Plan
from provfair.pipeline.shell import pipeline_command
from provfair.pipeline.stages import Options
from provfair.sweeps.rules import TEST

_BESIDE_LISTS = ("traffic", "exclude")


@dataclass(frozen=True)
class CommandWriter:
    """Writes a setting as a shell pipeline.

    Attributes:
        path: the input, if it is a file.
        stored: the stages in that file.
        shared: the stages that all settings start from, whether stored or from reading the input.
        evaluate: the options of the closing `evaluate`, but for `require`.
        rules: the rules to give to `require`.
        baseline: the plan of the baseline's lists, if a rule needs them.
        suffix: added to every command.
    """

    path: str | None
    stored: Sequence[Stage]
    shared: Sequence[Stage]
    evaluate: Options
    rules: Sequence[Rule]
    baseline: Plan | None
    suffix: str

    def command(self, plan: Plan) -> str:
        stages = plan.stages()
        # A re-ranked run carries its lists before re-ranking, which `evaluate` takes as the baseline.
        carries_baseline = "rerank" in plan and (
            self.baseline is None or plan.key("train") == self.baseline.key()
        )
        # Metrics such as rbo were measured against those, and no other baseline can stand in for them.
        rules = [rule for rule in self.rules if carries_baseline or BASELINE not in rule.definition.needs]
        evaluate = {**self.evaluate, "require": [rule.text.removeprefix(TEST) for rule in rules]}
        if "rerank" in plan and plan["rerank"].get("target"):  # the sweep did not measure against this target
            evaluate["target"] = evaluate["target"] or DEFAULT
        if self.baseline is None or carries_baseline:
            return self._pipeline([*stages, Stage("evaluate", evaluate)])
        # Any other baseline gets the traffic and the exclusions from `evaluate`.
        for stage in self.shared:
            if stage.name in _BESIDE_LISTS and stage not in self.stored:
                evaluate |= stage.options
        if not self.baseline.active and self._starts_from_file([]):
            return self._pipeline([*stages, Stage("evaluate", {**evaluate, "baseline": self.path})])
        plain = replace(self, shared=[stage for stage in self.shared if stage.name != "exclude"])
        baseline = plain._pipeline(self.baseline.stages())
        return f"{self._pipeline([*stages, Stage('evaluate', evaluate)])} --baseline <({baseline})"

    def _pipeline(self, stages: Sequence[Stage]) -> str:
        if self._starts_from_file(stages):
            read_stages = [stage for stage in self.shared if stage not in self.stored]
            return pipeline_command([*read_stages, *stages], self.path, self.suffix)
        return pipeline_command([*self.shared, *stages], None, self.suffix)

    def _starts_from_file(self, stages: Sequence[Stage]) -> bool:
        """No command removes a stage from a run, so a setting that skips a stored one starts from scratch."""
        skipped = (stage for stage in self.stored if stage not in self.shared and not stage.is_reading)
        dropped = [STAGE_ORDER.index(stage.name) for stage in skipped]
        redone = [STAGE_ORDER.index(stage.name) for stage in stages if stage.name in STAGE_ORDER]
        end = len(STAGE_ORDER)
        return self.path is not None and min(redone, default=end) <= min(dropped, default=end)
