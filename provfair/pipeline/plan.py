"""Which stages to run, and with which options."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from provfair.data.stages import STAGE_ORDER, Stage
from provfair.pipeline.stages import Options, method_of

PIPELINE_ORDER = ("data", *STAGE_ORDER, "evaluate")


@dataclass(frozen=True)
class Plan:
    """An immutable description of a pipeline.

    Attributes:
        active: the stages that run, in the order of `PIPELINE_ORDER`.
        options: by stage. A stage that is switched off keeps its options.
        data_command: what the data stage runs: `synth`, `prepare` or `read`. None for a run that exists.

    >>> plan = Plan.of({"train": {"epochs": 3}, "rerank": {}})
    >>> plan.key("train") == plan.switched("rerank", on=False).key()
    True
    """

    active: tuple[str, ...] = ()
    options: Mapping[str, Options] = field(default_factory=dict)
    data_command: str | None = None

    @staticmethod
    def of(options: Mapping[str, Options]) -> "Plan":
        """The plan that runs every stage in `options`."""
        return Plan(tuple(stage for stage in PIPELINE_ORDER if stage in options), options)

    def __getitem__(self, stage: str) -> Options:
        return self.options.get(stage, {})

    def __contains__(self, stage: str) -> bool:
        return stage in self.active

    def command(self, stage: str) -> str:
        """The stage's name in `STAGES` and on the command line."""
        return self.data_command if stage == "data" and self.data_command else stage

    def method(self, stage: str) -> str:
        """The backbone of `train`, or the method of `rerank`."""
        return str(method_of(stage, self[stage]))

    def key(self, stage: str = "evaluate") -> str:
        """Everything that a stage's result depends on. Plans with equal keys give equal results."""
        needed = PIPELINE_ORDER[: PIPELINE_ORDER.index(stage) + 1]
        steps = [(name, self[name]) for name in needed if name in self]
        return json.dumps(steps, sort_keys=True, default=str)

    def before(self, stage: str) -> Self:
        """The plan without this stage and the later ones."""
        earlier = PIPELINE_ORDER[: PIPELINE_ORDER.index(stage)]
        return replace(self, active=tuple(name for name in earlier if name in self))

    def switched(self, stage: str, on: bool) -> Self:
        active = (name for name in PIPELINE_ORDER if (on if name == stage else name in self))
        return replace(self, active=tuple(active))

    def stages(self) -> list[Stage]:
        """The active stages as records, which `pipeline_command` takes."""
        return [Stage(self.command(stage), self[stage]) for stage in self.active]
