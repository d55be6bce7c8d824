"""A plan with the results so far. It is immutable, so work that is given up can never disturb it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import provfair
from provfair.core.options import take
from provfair.core.progress import Progress, Update, silent
from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.evaluation.evaluation import Evaluation
from provfair.io.tables.options import TableOptions
from provfair_cli.tui.state.plan import STAGES, Plan

Status = Literal["done", "stale", "waiting", "off", "not needed"]


@dataclass(frozen=True, eq=False)
class PlanOutcome:
    """Lists and their metrics, with the plan that makes them."""

    plan: Plan
    run: Run
    evaluation: Evaluation


@dataclass(frozen=True, eq=False)
class Made:
    """The run after one stage, and the plan that it was made under."""

    plan: Plan
    run: Run


@dataclass(frozen=True, eq=False)
class Pipeline:
    """`made` has each stage's latest result, and `outcome` the latest evaluation, stale or not."""

    plan: Plan
    made: Mapping[str, Made] = field(default_factory=dict)
    outcome: PlanOutcome | None = None

    @classmethod
    def of_run(cls, path: str) -> "Pipeline":
        """A saved run, with the stages that it holds already done."""
        run = provfair.load(path)
        plan = Plan.of_run(path, run)
        runs = {
            "data": run.before("rerank" if plan.scored else "upsample"),
            "upsample": run.before("train"),
            "train": run.before("rerank"),
            "rerank": run,
        }
        return cls(plan, {stage: Made(plan, runs[stage]) for stage in plan.held})

    def following(self, plan: Plan) -> "Pipeline":
        return replace(self, plan=plan)

    def status(self, stage: str) -> Status:
        if stage not in self.plan.active:
            return "off" if self.plan.applies(stage) else "not needed"
        if stage not in self.made:
            return "waiting"
        return "done" if self.made[stage].plan.key(stage) == self.plan.key(stage) else "stale"

    @property
    def due(self) -> list[str]:
        """The stages that have yet to run under this plan, in order."""
        return [stage for stage in self.plan.active if self.status(stage) != "done"]

    def record(self, stage: str) -> Stage | None:
        """What a stage said when it last ran. Evaluating leaves no record."""
        if stage not in self.made or stage == "evaluate":
            return None
        run = self.made[stage].run
        return run.stages[0] if stage == "data" and run.stages else run.stage(stage)

    def input_of(self, stage: str) -> Run:
        """The result of the last active stage before this one."""
        earlier = [name for name in self.plan.active if STAGES.index(name) < STAGES.index(stage)]
        return self.made[earlier[-1]].run

    def advanced(self, progress: Progress = silent) -> "Pipeline":
        """The pipeline after the first stage that is due."""
        stage = self.due[0]
        options, outcome = self.plan[stage], self.outcome
        if stage == "data":
            run = self._data(progress)
        elif stage == "evaluate":
            run = self.input_of(stage)
            outcome = PlanOutcome(self.plan, run, provfair.evaluate(run, progress=progress, **options))
        else:
            run = getattr(provfair, stage)(self.input_of(stage), progress=progress, **options)
        return Pipeline(self.plan, {**self.made, stage: Made(self.plan, run)}, outcome)

    def completed(self, progress: Progress = silent) -> "Pipeline":
        pipeline = self
        while pipeline.due:
            pipeline = pipeline.advanced(progress)
        return pipeline

    def _data(self, progress: Progress) -> Run:
        path, options = self.plan.path, dict(self.plan["data"])
        if path is None:
            return provfair.synth(progress=progress, **options)
        if self.plan.kind == "interactions":
            return provfair.prepare(path, progress=progress, **options)
        from provfair.io.runs.from_lists import read_lists

        progress(Update("Reading", 0))
        (run,) = read_lists(path, take(TableOptions, options), **options).values()
        return run
