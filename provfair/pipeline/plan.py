"""Which stages to run, and with which options."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from provfair.data.stages import STAGE_ORDER, Stage
from provfair.data.target import DEFAULT
from provfair.pipeline.stages import Options, method_of

PIPELINE_ORDER = ("data", *STAGE_ORDER, "evaluate")
EXPOSURE_OPTIONS = ("attention", "traffic", "exclude")

PlanType = TypeVar("PlanType", bound="Plan")


@dataclass(frozen=True)
class Plan:
    """An immutable description of a pipeline.

    Attributes:
        active: the stages that run, in the order of `PIPELINE_ORDER`.
        options: by stage. A stage that is switched off keeps its options.
        data_command: what the data stage runs: `synth`, `prepare` or `read`. None for a run that exists.
        path: the file that the data stage reads, if there is one.
        is_audit: whether that file holds lists that were shown, which are measured as they are.

    >>> plan = Plan.of({"train": {"epochs": 3}, "rerank": {}})
    >>> plan.key("train") == plan.switched("rerank", on=False).key()
    True
    """

    active: tuple[str, ...] = ()
    options: Mapping[str, Options] = field(default_factory=dict)
    data_command: str | None = None
    path: str | None = None
    is_audit: bool = False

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

    def with_options(self, stage: str, options: Options) -> Self:
        """The plan with these as all of a stage's options. None means the default."""
        chosen = {name: value for name, value in options.items() if value is not None}
        by_stage = {**self.options, stage: chosen}
        return replace(self, options={name: given for name, given in by_stage.items() if given})

    def changed(self, stage: str, **options: Any) -> Self:
        """The plan with some of a stage's options changed."""
        return self.with_options(stage, {**self[stage], **options})

    @property
    def plain(self) -> Self:
        """The plan that gives the model's lists before re-ranking."""
        return self.with_options("rerank", {}).switched("rerank", on=False)

    @property
    def exposure_options(self) -> dict[str, Any]:
        """The options that define exposure, as `evaluate` has them, or else `rerank`."""
        given = {**(self["rerank"] if "rerank" in self.active else {}), **self["evaluate"]}
        return {name: given.get(name) for name in EXPOSURE_OPTIONS}

    def measuring_beside(self, other: "Plan | None") -> Options:
        """The options of `evaluate`. Another model's lists must be told what these lists inherit.

        When the target of `rerank` moves, the target that is measured against must stay where it is.
        """
        is_aimed = any("rerank" in plan and plan["rerank"].get("target") for plan in (self, other) if plan)
        options = {**({"target": DEFAULT} if is_aimed else {}), **self["evaluate"]}
        if other is None:
            return options
        options |= self.exposure_options
        inherited = self["train"].get("traffic", "none" if "traffic" in other["train"] else None)
        options["traffic"] = options["traffic"] or inherited
        return {name: value for name, value in options.items() if value is not None}

    def stages(self) -> list[Stage]:
        """The active stages as records, which `pipeline_command` takes."""
        return [Stage(self.command(stage), self[stage]) for stage in self.active]
