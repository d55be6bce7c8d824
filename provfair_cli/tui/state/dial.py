"""One group's target as a dial, with a quick way from a new setting to lists and metrics."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import provfair
from provfair.core.progress import Progress, silent
from provfair.data.run import Run
from provfair.evaluation.context import EvaluationContext
from provfair.evaluation.gate import Gate
from provfair.evaluation.result import Result
from provfair.evaluation.systems import AFTER, BEFORE, System
from provfair.rerankers import RERANKERS
from provfair_cli.tui.state.pipeline import Made, Pipeline, PlanOutcome
from provfair_cli.tui.state.plan import Plan

_STEPS_TO_TARGET = 10
_ROOM_BEYOND = 0.5


@dataclass(frozen=True, eq=False)
class _Reranked(System):
    """Another re-ranking of the context's run, which shares all that the context has worked out."""

    reranked: Run | None = None

    @property
    def run(self) -> Run:
        return self.reranked or self.context.run


@dataclass(frozen=True, eq=False)
class Dial:
    """The share of exposure that `rerank` asks for `group`. What `evaluate` measures against stays put."""

    outcome: PlanOutcome
    group: str

    @classmethod
    def of(cls, outcome: PlanOutcome, group: str | None = None) -> "Dial | None":
        """For this group, or else the minority or the one furthest below target. None if nothing can move."""
        figures = outcome.evaluation.results[0].groups
        gaps = {
            name: shares["exposure"] - shares["target"]
            for name, shares in figures.items()
            if shares["exposure"] is not None and shares["target"] is not None
        }
        if len(gaps) < 2:
            return None
        if group is None or group not in gaps:
            group = outcome.evaluation.minority or min(gaps, key=gaps.__getitem__)
        return cls(outcome, group)

    @property
    def baseline(self) -> Result:
        return self.outcome.evaluation.results[0]

    @property
    def start(self) -> float:
        """The group's share before re-ranking."""
        return self.share_in(self.baseline)

    @property
    def target(self) -> float:
        return self.baseline.groups[self.group]["target"] or 0

    def share_in(self, result: Result) -> float:
        return result.groups[self.group]["exposure"] or 0

    @cached_property
    def stops(self) -> list[float]:
        """Round shares from the start to some way past the target, and the target itself."""
        span = max(abs(self.target - self.start), min(self.target, 1 - self.target) / 2, 0.001)
        unit = 10.0 ** math.floor(math.log10(span / _STEPS_TO_TARGET))
        step = max(size * unit for size in (1, 2, 5) if size == 1 or size * unit <= span / _STEPS_TO_TARGET)
        low = min(self.start, self.target - span * _ROOM_BEYOND)
        high = max(self.start, self.target + span * _ROOM_BEYOND)
        shares = (round(n * step, 6) for n in range(math.floor(low / step), math.ceil(high / step) + 1))
        return sorted([self.target, *(s for s in shares if 0 <= s <= 1 and abs(s - self.target) > step / 10)])

    def setting(self, outcome: PlanOutcome) -> float:
        """The share that these lists were asked to give the group, or else the one that they do."""
        reranked = outcome.run.stage("rerank")
        asked = reranked.facts.get("target_shares", {}) if reranked else {}
        return float(asked.get(self.group, self.share_in(outcome.evaluation.results[-1])))

    def stepped(self, share: float, steps: int) -> float:
        """The stop that many places above a share, or below it."""
        ahead = [stop for stop in self.stops if (stop - share) * steps > 1e-7][:: 1 if steps > 0 else -1]
        return ahead[: abs(steps)][-1] if ahead else share

    def fits(self, plan: Plan) -> bool:
        """Whether a plan has the model and the measures that the dial was made for."""
        own = self.outcome.plan
        return plan.key("train") == own.key("train") and plan["evaluate"] == own["evaluate"]

    def renewed(self, outcome: PlanOutcome) -> "Dial | None":
        """The dial for new lists: this one, with all that it has worked out, if it starts from the same."""
        is_same = self.fits(outcome.plan) and outcome.evaluation.results[0].metrics == self.baseline.metrics
        return self if is_same else Dial.of(outcome, self.group)

    def plan_at(self, plan: Plan, share: float) -> Plan:
        """A method that takes no target gives way to the default one, which does."""
        measured = plan["evaluate"]
        if not RERANKERS[plan.method("rerank")].aims_at_target:
            plan = plan.with_options("rerank", {"k": plan["rerank"].get("k")})
        if "rerank" in plan.off:
            plan = plan.changed("rerank", k=measured.get("k")).switched("rerank", on=True)
        target = measured.get("target") if share == self.target else self._spelled(share)
        return plan.changed("rerank", target=target, by=measured.get("by"), credit=measured.get("credit"))

    def turned(self, pipeline: Pipeline, share: float, progress: Progress = silent) -> Pipeline:
        """The pipeline re-ranked for this share, and measured without the metrics that need item cosines.

        Its `evaluate` stage is still due, and fills those in.
        """
        plan = self.plan_at(pipeline.plan, share)
        run = provfair.rerank(self._context.run, progress=progress, **plan["rerank"])
        gate = Gate.of(plan["evaluate"])
        before = replace(self.baseline, name=BEFORE)
        after = _Reranked(AFTER, self._context, reranked=run).measure(similarity=gate.needs_similarity)
        lacking = {name: why for name, why in after.null_reasons.items() if name in before.missing}
        after = replace(after.beside(before), null_reasons=lacking)
        evaluation = replace(
            self.outcome.evaluation,
            results=[before, after],
            has_baseline=True,
            gate=gate.check([after], before) if gate.rules else None,
            stages=dict.fromkeys((BEFORE, AFTER), run.stages),
        )
        made = {stage: result for stage, result in pipeline.made.items() if stage != "evaluate"}
        return Pipeline(plan, made | {"rerank": Made(plan, run)}, PlanOutcome(plan, run, evaluation))

    @cached_property
    def _context(self) -> EvaluationContext:
        run, options = self.outcome.run.before("rerank"), self.outcome.plan["evaluate"]
        groups = run.groups(options.get("by"), options.get("credit"))
        target = run.target(groups, options.get("target"))
        return EvaluationContext(run, groups, target, self.outcome.evaluation.k, options.get("group"))

    def _spelled(self, share: float) -> str:
        """A `--target` in which the other groups share the rest as their own targets do."""
        shares = {self.group: share}
        if self.outcome.evaluation.target != "catalog" and self.target < 1:
            others = {name: row["target"] or 0 for name, row in self.baseline.groups.items()}
            del others[self.group]
            del others[max(others, key=others.__getitem__)]  # left unnamed, it takes up the rounding
            shares |= {name: own * (1 - share) / (1 - self.target) for name, own in others.items()}
        return ",".join(f"{name}={value:g}" for name, value in shares.items())
