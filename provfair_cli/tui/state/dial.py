"""One group's target as a dial: the lists and metrics at each setting, and the frontier over its range."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from provfair.core.errors import UnreachableError
from provfair.core.progress import Progress, silent
from provfair.data.run import Run
from provfair.data.target import FREE
from provfair.evaluation.gate import Gate
from provfair.evaluation.result import Result
from provfair.evaluation.systems import AFTER, BEFORE, EvaluationContext
from provfair.pipeline.frontier import NDCG, SCORE_KEPT, context_for, rerank_and_measure, with_score_kept
from provfair.rerankers import RERANKERS
from provfair_cli.tui.state.pipeline import Pipeline, PlanOutcome
from provfair_cli.tui.state.plan import EditablePlan

_STEPS_TO_TARGET = 10
_ROOM_BEYOND = 0.5
_FRONTIER_POINTS = 9
# These say what exposure is, so they stay when the dial replaces the other options of `rerank`.
_OF_EXPOSURE = ("attention", "traffic", "exclude")


class DialPoint(NamedTuple):
    """The group's share of exposure in some lists, and their NDCG or, with no test items, score kept."""

    share: float
    objective: float
    delta_e: float | None


@dataclass(frozen=True, eq=False)
class Dial:
    """The share of exposure that `rerank` asks for `group`. The target of `evaluate` does not move."""

    outcome: PlanOutcome
    group: str

    @classmethod
    def of(cls, outcome: PlanOutcome, group: str | None = None) -> "Dial | None":
        """For this group, or else the minority or the one furthest below target. None if nothing can move."""
        groups = outcome.evaluation.results[0].groups
        gaps = {
            name: shares["exposure"] - shares["target"]
            for name, shares in groups.items()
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

    @property
    def objective_name(self) -> str:
        return "Score kept" if self.baseline.metrics[NDCG] is None else "NDCG"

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
        """The share that `rerank` was asked to give the group, or else the share that it has."""
        reranked = outcome.run.stage("rerank")
        asked = (reranked and reranked.aim and reranked.aim.target_shares) or {}
        return float(asked.get(self.group, self.share_in(outcome.result)))

    def stepped(self, share: float, steps: int) -> float:
        """The stop that many places above a share, or below it."""
        ahead = [stop for stop in self.stops if (stop - share) * steps > 1e-7][:: 1 if steps > 0 else -1]
        return ahead[: abs(steps)][-1] if ahead else share

    def fits(self, plan: EditablePlan) -> bool:
        """Whether a plan has the model and the `evaluate` options that the dial was made for."""
        own = self.outcome.plan
        is_same_model = plan.key("train") == own.key("train") and plan["evaluate"] == own["evaluate"]
        return is_same_model and _exposure_options(plan) == _exposure_options(own)

    def renewed(self, outcome: PlanOutcome) -> "Dial | None":
        """The dial for new lists: this one, with its cached context, if the plain lists are the same."""
        is_same = self.fits(outcome.plan) and outcome.evaluation.results[0].metrics == self.baseline.metrics
        return self if is_same else Dial.of(outcome, self.group)

    def plan_at(self, plan: EditablePlan, share: float) -> EditablePlan:
        """The plan that asks for this share. A method without a target is replaced by the default one."""
        measured, given = plan["evaluate"], _exposure_options(plan)
        if not RERANKERS[plan.method("rerank")].aims_at_target:
            plan = _with_plain_balance(plan)
        if "rerank" not in plan:
            plan = plan.changed("rerank", k=measured.get("k")).switched("rerank", on=True)
        target = measured.get("target") if share == self.target else self._targets_at(share)
        return plan.changed(
            "rerank", target=target, by=measured.get("by"), credit=measured.get("credit"), **given
        )

    def turned(self, pipeline: Pipeline, share: float, progress: Progress = silent) -> Pipeline:
        """The pipeline re-ranked for this share, and measured without diversity and serendipity.

        Its `evaluate` stage is still due, and fills those in.
        """
        plan = self.plan_at(pipeline.plan, share)
        gate = Gate.of(plan["evaluate"])
        run, after = rerank_and_measure(self.context, plan, gate.needs_similarity, progress)
        before = replace(self.baseline, name=BEFORE)
        lacking = {name: why for name, why in after.null_reasons.items() if name in before.null_reasons}
        after = replace(after.beside(before), null_reasons=lacking)
        evaluation = replace(
            self.outcome.evaluation,
            results=[before, after],
            has_baseline=True,
            gate=gate.check([after], before) if gate.rules else None,
            stages=dict.fromkeys((BEFORE, AFTER), run.stages),
        )
        results = {stage: result for stage, result in pipeline.cache.results.items() if stage != "evaluate"}
        cache = replace(pipeline.cache, results=results).with_result(plan, "rerank", run)
        return Pipeline(plan, cache, PlanOutcome(plan, run, evaluation))

    def point(self, run: Run, result: Result) -> DialPoint:
        metrics = with_score_kept(result, run)
        objective = metrics[SCORE_KEPT if metrics[NDCG] is None else NDCG]
        return DialPoint(self.share_in(result), objective or 0.0, metrics["delta_e"])

    @property
    def frontier_plan(self) -> EditablePlan:
        """Plain `balance` at the target. Two dials for one group have the same frontier if this is equal."""
        return self.plan_at(_with_plain_balance(self.outcome.plan), self.target)

    def frontier(self, progress: Progress = silent) -> list[DialPoint]:
        """`balance` at some of the stops, leaving out those that the candidates cannot reach."""
        places = np.linspace(0, len(self.stops) - 1, _FRONTIER_POINTS).round().astype(int)
        points = []
        for share in sorted({self.target, *(self.stops[place] for place in places)}):
            plan = self.plan_at(self.frontier_plan, share)
            with suppress(UnreachableError):
                points.append(self.point(*rerank_and_measure(self.context, plan, False, progress)))
        return points

    @cached_property
    def context(self) -> EvaluationContext:
        plan, evaluation = self.outcome.plan, self.outcome.evaluation
        options = {**plan["evaluate"], **_exposure_options(plan)}
        options |= {"k": evaluation.k, "attention": evaluation.attention}
        return context_for(self.outcome.run.before("rerank"), options)

    def _targets_at(self, share: float) -> list[str]:
        """The dial is on the first attribute. The others keep the targets that they are measured against."""
        first, *others = self.outcome.evaluation.by_attribute()
        if not others:
            return [self._target_text(share)]
        free = {groups.by for groups, target in self.context.pairs if target.is_free}
        kept = [f"{own.by}:{FREE if own.by in free else own.target}" for own in others]
        return [f"{first.by}:{self._target_text(share)}", *kept]

    def _target_text(self, share: float) -> str:
        """A `--target` in which the other groups share the rest as their own targets do."""
        shares = {self.group: share}
        if self.outcome.evaluation.target != "catalog" and self.target < 1:
            others = {name: row["target"] or 0 for name, row in self.baseline.groups.items()}
            del others[self.group]
            del others[max(others, key=others.__getitem__)]  # the largest absorbs rounding errors
            shares |= {name: own * (1 - share) / (1 - self.target) for name, own in others.items()}
        return ",".join(f"{name}={value:g}" for name, value in shares.items())


def _with_plain_balance(plan: EditablePlan) -> EditablePlan:
    return plan.with_options("rerank", {name: plan["rerank"].get(name) for name in ("k", *_OF_EXPOSURE)})


def _exposure_options(plan: EditablePlan) -> dict[str, Any]:
    """Those that the lists are measured with: the ones of `evaluate`, or else of `rerank`."""
    given = {**(plan["rerank"] if "rerank" in plan.active else {}), **plan["evaluate"]}
    return {name: given.get(name) for name in _OF_EXPOSURE}
