"""What `evaluate` returns: results side by side, and the gate's verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from provfair.core.errors import InputError, OptionError
from provfair.core.shown import Shown
from provfair.core.spelling import option
from provfair.core.text import count, quoted
from provfair.data.groups import Credit, Groups, label_key
from provfair.data.ranked import Period
from provfair.data.run import Stage
from provfair.data.target import Target
from provfair.evaluation.activity import SharedIds
from provfair.evaluation.experiment import Experiment
from provfair.evaluation.gate import Gate, slice_checks
from provfair.evaluation.result import Result
from provfair.evaluation.rules import Verdict
from provfair.evaluation.sums import Compared
from provfair.evaluation.systems import AFTER, Comparison, System, plain_baselines

SCHEMA = 1


class Scope(NamedTuple):
    """What one attribute was measured against."""

    by: str
    target: str
    group: str | None
    minority: str | None

    @classmethod
    def of(cls, groups: Groups, target: Target, group: str | None) -> "Scope":
        number = groups.minority(group)
        return cls(groups.by, target.title, group, None if number is None else groups.names[number])


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Shown):
    """Measured lists, and what they were measured against.

    Attributes:
        scopes: one for each attribute. `by`, `target`, `group` and `minority` are the first one's.
        attention: the model of attention, as its option gives it.
        has_traffic: whether lists were weighted by their users' traffic.
        over: the periods that a log was measured in.
        results: the baseline first, if there is one, then each input in order.
        gate: None without rules.
        policy: the `name` and `sha256` of the policy file that the lists were measured against.
        experiment: how the users were split, if the results are the arms of one.
        stages: how each result's lists were made and read, by its name.
    """

    k: int
    scopes: Sequence[Scope]
    credit: Credit
    results: Sequence[Result]
    has_baseline: bool = False
    gate: Verdict | None = None
    stages: Mapping[str, Sequence[Stage]] = field(default_factory=dict)
    attention: str = "log"
    has_traffic: bool = False
    over: Period | None = None
    policy: Mapping[str, str] | None = None
    experiment: Experiment | None = None

    @classmethod
    def of(
        cls,
        comparison: Comparison,
        compared: Compared,
        shared: Sequence[SharedIds | None],
        gate: Gate,
        holdout: float | None = None,
    ) -> "Evaluation":
        """From the sums of all the lists: their results, and the gate's verdict."""
        systems, baseline, results = (
            comparison.systems,
            comparison.baseline,
            comparison.results(compared, shared),
        )
        inputs = systems[comparison.has_baseline :]
        context = inputs[0].context
        experiment = Experiment.of(results, compared.in_both, holdout) if comparison.has_arms else None
        if experiment and experiment.in_both:
            n_shared = count(experiment.in_both, experiment.unit)
            note = (
                f"{n_shared} had lists in {results[0].name} and in another arm, which dilutes the difference."
            )
            results = [replace(result, notes=[*result.notes, note]) for result in results]
        return cls(
            k=context.k,
            scopes=[Scope.of(groups, target, context.group_of(groups)) for groups, target in context.pairs],
            credit=context.groups.credit,
            results=[replace(result, history=None) for result in results],
            has_baseline=baseline is not None,
            gate=verdict_of(gate, results[-len(inputs) :], results[0] if baseline else None),
            stages={result.name: system.run.stages for result, system in zip(results, systems, strict=True)},
            attention=context.attention.text,
            has_traffic=context.run.traffic is not None,
            over=context.run.log.over if context.run.log else None,
            experiment=experiment,
        )

    @property
    def by(self) -> str:
        return self.scopes[0].by

    @property
    def target(self) -> str:
        return self.scopes[0].target

    @property
    def group(self) -> str | None:
        """The one group that the disparities are about, if one was named."""
        return self.scopes[0].group

    @property
    def minority(self) -> str | None:
        return self.scopes[0].minority

    def by_attribute(self) -> list["Evaluation"]:
        """The evaluation of each attribute alone. Each keeps the whole gate."""
        parts = [list(result.by_attribute().values()) for result in self.results]
        return [
            replace(self, scopes=[scope], results=[alone[place] for alone in parts])
            for place, scope in enumerate(self.scopes)
        ]

    @property
    def baseline(self) -> Result | None:
        return self.results[0] if self.has_baseline else None

    @property
    def inputs(self) -> Sequence[Result]:
        return self.results[self.has_baseline :]

    @property
    def metrics(self) -> dict[str, Any]:
        """The last input's metrics."""
        return dict(self.results[-1].metrics)

    @property
    def passed(self) -> bool:
        """Whether every rule held. Without a rule nothing was checked, so asking is an error."""
        if self.gate is None:
            raise OptionError("There is no gate to pass: give evaluate max_delta_e or require.")
        return self.gate.passed

    @property
    def unprotected(self) -> Sequence[str]:
        """The groups that could get no exposure at all, without failing the gate."""
        return self.gate.unprotected if self.gate else ()

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        return {
            "schema": SCHEMA,
            "k": self.k,
            "by": self.by or None,
            "credit": self.credit,
            "target": self.target,
            "group": next((scope.group for scope in self.scopes if scope.group is not None), None),
            "minority": self.minority,
            "attributes": [scope._asdict() for scope in self.scopes if scope.by],
            "attention": self.attention,
            "traffic": self.has_traffic,
            "over": self.over,
            "policy": self.policy and dict(self.policy),
            "baseline": self.baseline and self.baseline.name,
            "experiment": self.experiment and self.experiment.to_dict(),
            "results": [result.to_dict() for result in self.results],
            "gate": self.gate and self.gate.to_dict(),
        }


def verdict_of(gate: Gate, results: Sequence[Result], baseline: Result | None) -> Verdict | None:
    if not gate.rules:
        return None
    verdict = gate.check(results, baseline)
    checks = slice_checks(gate.rules, results, baseline, gate.min_labelled)
    # Other labels are tried on the totals only, so they cannot be said to reverse a slice's failure.
    reversals = verdict.reversals if all(check.passed for check in checks) else ()
    return replace(verdict, slice_checks=checks, reversals=reversals)


def comparison_of(
    inputs: Sequence[System], baseline: System | None, gate: Gate, similarity: bool, holdout: float | None
) -> Comparison:
    """By default the baseline is the inputs' lists before re-ranking."""
    if baseline is None:
        baseline = _default_baseline(inputs, gate)
        if baseline and [system.name for system in inputs] == ["run"]:
            inputs = [replace(inputs[0], name=AFTER)]
    systems = [baseline, *inputs] if baseline else inputs
    _require_comparable(inputs[0], systems)
    has_baseline = baseline is not None
    return Comparison(
        systems, similarity, has_baseline, has_baseline and bool(holdout or _are_compared(systems))
    )


def _are_compared(systems: Sequence[System]) -> bool:
    """Whether all are values of one column, as arms are. Two files may as well be two weeks."""
    stages = (system.run.stage("read") for system in systems)
    return all(stage and stage.options.get("compare") for stage in stages)


def _default_baseline(inputs: Sequence[System], gate: Gate) -> System | None:
    baselines = plain_baselines(inputs)
    if len(baselines) > 1 and gate.baseline_rules:
        raise OptionError(
            f"The rule {gate.baseline_rules[0].text} needs one baseline, and the runs were re-ranked from "
            f"different lists. Name one with {option('baseline')}, or evaluate each run by itself."
        )
    return baselines[0] if len(baselines) == 1 else None


def _require_comparable(first: System, systems: Sequence[System]) -> None:
    def described(system: System) -> list[tuple[str, str, list[str]]]:
        return [
            (label_key(groups.by), groups.credit, [label_key(name) for name in groups.names])
            for groups in system.context.attributes
        ]

    for other in systems:
        unweighted = [system.run for system in (first, other) if system.run.traffic is None]
        if len(unweighted) == 1 and not (unweighted[0].counts_requests or unweighted[0].log):
            raise InputError(
                f"Only one of {first.name} and {other.name} is weighted by traffic, so they cannot be "
                f"compared. Weight both alike with {option('traffic')}."
            )
        if described(other) != described(first):
            ours, theirs = (", ".join(groups.by for groups in s.context.attributes) for s in (first, other))
            raise InputError(
                f"{first.name} and {other.name} do not have the same groups and credit (they are by "
                f"{quoted(ours)} and {quoted(theirs)}), so they cannot be compared. Give both the same with "
                f"{option('providers')}, {option('by')} and {option('credit')}."
            )
