"""A dial moves one option of `rerank` through its stops: a group's share, or each provider's floor."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from provfair.core.progress import Progress, silent
from provfair.core.spelling import option
from provfair.core.units import share
from provfair.data.constraints import Amount
from provfair.data.groups import label_key
from provfair.data.run import Run
from provfair.data.target import FREE
from provfair.evaluation.result import Result, standings
from provfair.pipeline.workspace import NDCG, SCORE_KEPT, gap_of, with_score_kept
from provfair.rerankers import RERANKERS
from provfair_cli.tui.plan import EditablePlan, Pipeline, PlanOutcome

_STEPS_TO_TARGET = 10
_ROOM_BEYOND = 0.5
_FRONTIER_POINTS = 9


class Group(NamedTuple):
    by: str
    name: str

    def figures_in(self, result: Result) -> dict[str, float | None]:
        return dict(result.by_attribute()[self.by].groups[self.name])


class DialPoint(NamedTuple):
    """Some lists: where they are on the dial, their NDCG or score kept, and the dial's metric of fairness."""

    position: float
    objective: float
    fairness: float | None


@dataclass(frozen=True, eq=False)
class Dial(ABC):
    """The options of `evaluate` do not move with a dial, so neither do the target and the gate."""

    metric: ClassVar[str]
    """The metric of fairness that the dial improves."""
    quantity: ClassVar[str]

    outcome: PlanOutcome
    group: Group | None

    @property
    @abstractmethod
    def subject(self) -> str:
        """What the dial moves, in words."""

    @property
    @abstractmethod
    def stops(self) -> Sequence[float]: ...

    @property
    @abstractmethod
    def home(self) -> float:
        """The setting that asks for nothing beyond the targets."""

    @property
    @abstractmethod
    def frontier_stops(self) -> Sequence[float]: ...

    @property
    @abstractmethod
    def frontier_plan(self) -> EditablePlan:
        """Two dials with one subject have the same frontier if this is equal."""

    @abstractmethod
    def text(self, setting: float) -> str: ...

    @abstractmethod
    def setting(self, outcome: PlanOutcome) -> float: ...

    @abstractmethod
    def plan_at(self, plan: EditablePlan, setting: float) -> EditablePlan:
        """The plan at one stop. It must re-rank under the `exposure_options` that are measured."""

    @abstractmethod
    def _place(self, plan: EditablePlan, result: Result) -> tuple[float, float | None]:
        """The position and the fairness of some lists."""

    @property
    def baseline(self) -> Result:
        """The lists before."""
        return self.outcome.evaluation.results[0]

    @property
    def start(self) -> DialPoint:
        return self.point(self.outcome.plan.plain, self.outcome.run.before("rerank"), self.baseline)

    @property
    def objective(self) -> str:
        return objective_of(self.baseline)

    def stepped(self, setting: float, steps: int) -> float:
        """The stop that many places above a setting, or below it."""
        ahead = [stop for stop in self.stops if (stop - setting) * steps > 1e-7][:: 1 if steps > 0 else -1]
        return ahead[: abs(steps)][-1] if ahead else setting

    def turned(self, pipeline: Pipeline, setting: float, progress: Progress = silent) -> Pipeline:
        return pipeline.following(self.plan_at(pipeline.plan, setting)).evaluate(progress, quick=True)

    def point(self, plan: EditablePlan, run: Run, result: Result) -> DialPoint:
        metrics, (position, fairness) = with_score_kept(result, run), self._place(plan, result)
        return DialPoint(position, metrics[objective_of(result)] or 0.0, fairness)

    def point_of(self, outcome: PlanOutcome) -> DialPoint:
        return self.point(outcome.plan, outcome.run, outcome.result)

    def frontier_point(self, setting: float, progress: Progress = silent) -> DialPoint:
        plan = self.plan_at(self.frontier_plan, setting)
        return self.point(plan, *self.outcome.trial(plan, progress))


def objective_of(result: Result) -> str:
    """The metric that shows what fairness costs."""
    return SCORE_KEPT if result.metrics[NDCG] is None else NDCG


def with_plain_balance(plan: EditablePlan) -> EditablePlan:
    """`balance` with no options but those that say what exposure is."""
    return plan.with_options(
        "rerank", {name: plan["rerank"].get(name) for name in ("k", *plan.exposure_options)}
    )


def aimed_as_measured(plan: EditablePlan) -> EditablePlan:
    """The plan that re-ranks for the groups, the targets and the exposure that `evaluate` measures."""
    measured, exposure = plan["evaluate"], plan.exposure_options
    if "rerank" not in plan:
        plan = plan.changed("rerank", k=measured.get("k")).switched("rerank", on=True)
    return plan.changed(
        "rerank", **{name: measured.get(name) for name in ("target", "by", "credit")}, **exposure
    )


@dataclass(frozen=True, eq=False)
class ShareDial(Dial):
    """A setting is the share that `rerank` is asked to give the group."""

    metric = "delta_e"
    quantity = "Exposure"

    group: Group

    @property
    def subject(self) -> str:
        is_one = len(self.outcome.evaluation.scopes) == 1
        return f"exposure for {self.group.name}" + ("" if is_one else f" (by {self.group.by})")

    @property
    def home(self) -> float:
        return self.group.figures_in(self.baseline)["target"] or 0

    @cached_property
    def stops(self) -> list[float]:
        """Round shares from the start to some way past the target, and the target itself."""
        start, target = self._share_in(self.baseline), self.home
        span = max(abs(target - start), min(target, 1 - target) / 2, 0.001)
        unit = 10.0 ** math.floor(math.log10(span / _STEPS_TO_TARGET))
        step = max(size * unit for size in (1, 2, 5) if size == 1 or size * unit <= span / _STEPS_TO_TARGET)
        low, high = min(start, target - span * _ROOM_BEYOND), max(start, target + span * _ROOM_BEYOND)
        shares = (round(n * step, 6) for n in range(math.floor(low / step), math.ceil(high / step) + 1))
        return sorted([target, *(s for s in shares if 0 <= s <= 1 and abs(s - target) > step / 10)])

    @property
    def frontier_stops(self) -> list[float]:
        places = np.linspace(0, len(self.stops) - 1, _FRONTIER_POINTS).round().astype(int)
        return sorted({self.home, *(self.stops[place] for place in places)})

    @property
    def frontier_plan(self) -> EditablePlan:
        return self.plan_at(with_plain_balance(self.outcome.plan), self.home)

    def text(self, setting: float) -> str:
        return share(setting)

    def setting(self, outcome: PlanOutcome) -> float:
        """The share that `rerank` was asked to give the group, or else the share that it has."""
        reranked = outcome.run.stage("rerank")
        aims = [aim for aim in (reranked.aims if reranked else ()) if aim.by == self.group.by]
        asked = (aims[0].target_shares if aims else None) or {}
        return float(asked.get(self.group.name, self._share_in(outcome.result)))

    def plan_at(self, plan: EditablePlan, setting: float) -> EditablePlan:
        """A method without a target is replaced by the default one."""
        if not RERANKERS[plan.method("rerank")].aims_at_target:
            plan = with_plain_balance(plan)
        plan = aimed_as_measured(plan)
        if setting == self.home and self.group.by not in self._free:
            return plan
        return plan.changed("rerank", target=self._targets(setting))

    def _place(self, plan: EditablePlan, result: Result) -> tuple[float, float | None]:
        return self._share_in(result), result.metrics[self.metric]

    def _share_in(self, result: Result) -> float:
        return self.group.figures_in(result)["exposure"] or 0

    @property
    def _free(self) -> set[str]:
        return {groups.by for groups, target in self.outcome.after.context.pairs if target.is_free}

    def _targets(self, setting: float) -> list[str]:
        """The other attributes keep the targets that they are measured against."""
        targets = {
            scope.by: FREE if scope.by in self._free else scope.target
            for scope in self.outcome.evaluation.scopes
        }
        targets[self.group.by] = self._target_text(setting)
        return [f"{by}:{text}" if len(targets) > 1 else text for by, text in targets.items()]

    def _target_text(self, setting: float) -> str:
        """A `--target` in which the other groups share the rest as their own targets do."""
        by, name = self.group
        shares = {name: setting}
        scope = next(scope for scope in self.outcome.evaluation.scopes if scope.by == by)
        if scope.target != "catalog" and self.home < 1:
            others = {
                label: row["target"] or 0 for label, row in self.baseline.by_attribute()[by].groups.items()
            }
            del others[name]
            del others[max(others, key=others.__getitem__)]  # the largest absorbs rounding errors
            shares |= {label: target * (1 - setting) / (1 - self.home) for label, target in others.items()}
        return ",".join(f"{label}={value:g}" for label, value in shares.items())


@dataclass(frozen=True, eq=False)
class GapDial(Dial):
    """For slices that have their own targets. A setting is how much of the widest gap `rerank` closes."""

    metric = "slices_on_target"
    quantity = "Gap closed"
    subject = "gap closed in each slice"
    home = 1.0
    stops = tuple(step / _STEPS_TO_TARGET for step in range(_STEPS_TO_TARGET + 1))
    frontier_stops = stops[::2]

    @property
    def frontier_plan(self) -> EditablePlan:
        return self.plan_at(with_plain_balance(self.outcome.plan), self.home)

    def text(self, setting: float) -> str:
        return f"{setting:.0%}"

    def setting(self, outcome: PlanOutcome) -> float:
        return self._closed_by(outcome.plan)

    def plan_at(self, plan: EditablePlan, setting: float) -> EditablePlan:
        return aimed_as_measured(plan).changed("rerank", tolerance=round(self._gap * (1 - setting), 6))

    def _place(self, plan: EditablePlan, result: Result) -> tuple[float, float | None]:
        return self._closed_by(plan), result.metrics[self.metric]

    def _closed_by(self, plan: EditablePlan) -> float:
        return (
            round(max(1 - float(plan["rerank"].get("tolerance", 0)) / self._gap, 0), 3)
            if "rerank" in plan
            else 0.0
        )

    @cached_property
    def _gap(self) -> float:
        return min(max(self.baseline.metrics[gap_of(self.outcome.run)] or 0, 0.001), 0.999)


@dataclass(frozen=True, eq=False)
class FloorDial(Dial):
    """A setting is a multiple of an even share, for the group's providers or, `for_all`, for everyone."""

    metric = "providers_shown"
    quantity = "Floor"
    home = 0.0
    stops = (0.0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
    frontier_stops = (0.0, 0.05, 0.1, 0.2, 0.3, 0.5)

    for_all: bool = True

    @property
    def subject(self) -> str:
        return "floor for each provider" + (f" in {self._members.name}" if self._members else "")

    @property
    def frontier_plan(self) -> EditablePlan:
        return self.plan_at(self.outcome.plan, self.home)

    def text(self, setting: float) -> str:
        return f"{setting:.3g}x"

    def setting(self, outcome: PlanOutcome) -> float:
        return self._floor_in(outcome.plan)

    def plan_at(self, plan: EditablePlan, setting: float) -> EditablePlan:
        """The target that `rerank` has stays, and so do the floors of other providers."""
        if not RERANKERS[plan.method("rerank")].is_general:
            plan = with_plain_balance(plan)
        if "rerank" not in plan or plan["rerank"].get("by") != plan["evaluate"].get("by"):
            plan = aimed_as_measured(plan)
        floors = [text for text in plan["rerank"].get("provider_floor", ()) if not self._is_on_dial(text)]
        if setting or self.group is None:  # without groups, `balance` needs some constraint
            floors.append(f"{self._prefix}{self.text(setting)}")
        return plan.changed("rerank", provider_floor=floors, **plan.exposure_options)

    def _place(self, plan: EditablePlan, result: Result) -> tuple[float, float | None]:
        figures = self._members.figures_in(result) if self._members else result.metrics
        return self._floor_in(plan), figures[self.metric]

    @property
    def _members(self) -> Group | None:
        return None if self.for_all else self.group

    @property
    def _prefix(self) -> str:
        if self._members is None:
            return ""
        by, name = self._members
        return f"{name}=" if len(self.outcome.evaluation.scopes) == 1 else f"{by}:{name}="

    def _is_on_dial(self, text: str) -> bool:
        named, members = text.rpartition("=")[0], self._members
        return label_key(named) in map(label_key, (members.name, ":".join(members)) if members else [""])

    def _floor_in(self, plan: EditablePlan) -> float:
        texts = filter(self._is_on_dial, plan["rerank"].get("provider_floor", ()) if "rerank" in plan else ())
        amounts = [Amount.parse(text.rpartition("=")[2], option("provider_floor")) for text in texts]
        providers = int(self.outcome.run.catalog.active_providers.sum())
        return max((floor.value * (1 if floor.is_multiple else providers) for floor in amounts), default=0.0)


def first_dial(outcome: PlanOutcome) -> Dial | None:
    """The share of the group that was furthest below its target. None if nothing can move."""
    return next(iter(_dials(outcome, next(iter(_groups(outcome)), None))), None)


def renewed(dial: Dial | None, outcome: PlanOutcome) -> Dial | None:
    """The dial for new lists: it stays the same one if the lists before are the same."""
    groups = _groups(outcome)
    if dial is None or (dial.group not in groups if dial.group else groups):
        return first_dial(outcome)
    if dial.outcome.fits(outcome.plan) and outcome.evaluation.results[0].metrics == dial.baseline.metrics:
        return dial
    alike = (other for other in _dials(outcome, dial.group) if other.subject == dial.subject)
    return next(alike, None) or first_dial(outcome)


def next_kind(dial: Dial, outcome: PlanOutcome) -> Dial:
    """From the group's share to the floor of its providers, and then to the floor of all."""
    dials = _dials(outcome, dial.group)
    return dials[([other.subject for other in dials].index(dial.subject) + 1) % len(dials)]


def next_group(dial: Dial, outcome: PlanOutcome) -> Dial:
    groups = _groups(outcome)
    if dial.group is None:
        return dial
    dials = _dials(outcome, groups[(groups.index(dial.group) + 1) % len(groups)])
    return next(other for other in dials if type(other) is type(dial))


def _groups(outcome: PlanOutcome) -> list[Group]:
    """The groups of every attribute: any that was named, and then the most harmed in the lists before."""
    ranked = []
    for attribute in outcome.evaluation.by_attribute() if outcome.evaluation.by else ():
        if len(groups := standings(attribute.results[0].groups)) > 1:
            ranked += [
                ((g.name != attribute.group, -g.harm, g.gap), Group(attribute.by, g.name)) for g in groups
            ]
    return [group for _, group in sorted(ranked)]


def _dials(outcome: PlanOutcome, group: Group | None) -> list[Dial]:
    if outcome.plan.is_audit:
        return []
    dials: list[Dial] = []
    if group:
        has_own_targets = any(target.by_list for target in outcome.after.context.targets)
        dials.append(GapDial(outcome, group) if has_own_targets else ShareDial(outcome, group))
    if outcome.run.catalog.providers is not None:
        floor = FloorDial(outcome, group)
        has_members = group and group.figures_in(floor.baseline)["providers_shown"] is not None
        dials += [replace(floor, for_all=False), floor] if has_members else [floor]
    return dials
