"""The shell command that makes one setting's lists from the sweep's input, and gates them."""

from collections.abc import Sequence
from dataclasses import dataclass

from provfair.data.stages import STAGE_ORDER, Stage
from provfair.pipeline.plan import Plan
from provfair.pipeline.shell import pipeline_command
from provfair.pipeline.stages import Options


@dataclass(frozen=True)
class CommandWriter:
    """Writes a setting as a shell pipeline.

    Attributes:
        path: the input, if it is a file.
        stored: the stages in that file.
        shared: the stages that all settings start from, whether stored or from reading the input.
        evaluate: the options of the closing `evaluate`.
        baseline: the plan of the baseline's lists, if a rule needs them.
        suffix: added to every command.
    """

    path: str | None
    stored: Sequence[Stage]
    shared: Sequence[Stage]
    evaluate: Options
    baseline: Plan | None
    suffix: str

    def command(self, plan: Plan) -> str:
        stages = plan.stages()
        command = self._pipeline([*stages, Stage("evaluate", self.evaluate)])
        # A re-ranked run carries its own plain lists, which `evaluate` takes as the baseline.
        if self.baseline is None or ("rerank" in plan and plan.key("train") == self.baseline.key()):
            return command
        if not self.baseline.active and self._starts_from_file([]):
            return self._pipeline([*stages, Stage("evaluate", {**self.evaluate, "baseline": self.path})])
        return f"{command} --baseline <({self._pipeline(self.baseline.stages())})"

    def _pipeline(self, stages: Sequence[Stage]) -> str:
        if self._starts_from_file(stages):
            read_stages = [stage for stage in self.shared if stage not in self.stored]
            return pipeline_command([*read_stages, *stages], self.path, self.suffix)
        return pipeline_command([*self.shared, *stages], None, self.suffix)

    def _starts_from_file(self, stages: Sequence[Stage]) -> bool:
        """No command removes a stage from a run, so a setting that skips a stored one starts from scratch."""
        dropped = [STAGE_ORDER.index(stage.name) for stage in self.stored if stage not in self.shared]
        redone = [STAGE_ORDER.index(stage.name) for stage in stages if stage.name in STAGE_ORDER]
        end = len(STAGE_ORDER)
        return self.path is not None and min(redone, default=end) <= min(dropped, default=end)
