"""The command that makes one setting's lists from the sweep's input, and gates them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from provfair.core.spelling import option
from provfair.data.stages import Stage
from provfair.pipeline.shell import pipeline_command
from provfair.sweeps.grid import key_of_stages
from provfair.sweeps.vary import STAGES


@dataclass(frozen=True)
class Recipe:
    """How to write a setting as a pipeline.

    Attributes:
        path: the input, if it is a file.
        stored: the stages in that file. `kept` are the ones, stored or from reading it, that settings share.
        gate: the options of the closing `evaluate`.
        baseline: the stages of the baseline's lists, if a rule needs them.
        suffix: for every command.
    """

    path: str | None
    stored: Sequence[Stage]
    kept: Sequence[Stage]
    gate: Mapping[str, Any]
    baseline: Sequence[Stage] | None = None
    suffix: str = ""

    def command(self, stages: Sequence[Stage]) -> str:
        command = self._pipeline([*stages, Stage("evaluate", self.gate)])
        if self.baseline is None:
            return command
        if (
            stages
            and stages[-1].name == "rerank"
            and key_of_stages(stages[:-1]) == key_of_stages(self.baseline)
        ):
            return command  # a re-ranked run brings these lists along
        if not self.baseline and self._starts_from_file([]):
            return self._pipeline([*stages, Stage("evaluate", {**self.gate, "baseline": self.path})])
        return f"{command} {option('baseline')} <({self._pipeline(self.baseline)})"

    def _pipeline(self, stages: Sequence[Stage]) -> str:
        if self._starts_from_file(stages):
            readings = [stage for stage in self.kept if stage not in self.stored]
            return pipeline_command([*readings, *stages], self.path, self.suffix)
        return pipeline_command([*self.kept, *stages], None, self.suffix)

    def _starts_from_file(self, stages: Sequence[Stage]) -> bool:
        """No command takes a stage out of a run, so a setting that skips a stored one starts afresh."""
        dropped = [STAGES.index(stage.name) for stage in self.stored if stage not in self.kept]
        redone = [STAGES.index(stage.name) for stage in stages if stage.name in STAGES]
        return self.path is not None and min(redone, default=len(STAGES)) <= min(dropped, default=len(STAGES))
