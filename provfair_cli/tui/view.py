"""An immutable snapshot of the app's state, which every panel draws from, and the parts of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from provfair.api.inputs import InputReader
from provfair.core.errors import InputError, ProvfairError
from provfair.core.options import Parameter, each
from provfair.core.spelling import key_of, spelled
from provfair.core.text import quoted
from provfair.data.arrays import Bools
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.gate import Gate
from provfair.evaluation.result import Result
from provfair.evaluation.systems import BEFORE, System
from provfair.explanations.explain import Explanation
from provfair.explanations.funnel import Steps
from provfair.explanations.remedies import Origin
from provfair.io.tables.options import TableOptions
from provfair.pipeline.plan import methods_of, value_text
from provfair.rerankers.running import score_kept
from provfair_cli.tui.dials import Dial, DialPoint
from provfair_cli.tui.plan import EditablePlan, Pipeline, PlanOutcome, in_form

_USERS_PER_BLOCK = 2**14


@dataclass(frozen=True, eq=False)
class HistoryEntry:
    """One row of the comparison.

    Attributes:
        plan: what makes these lists again.
        result: with its differences from the baseline. The baseline itself has none.
        before: what `baseline` means in a rule.
        kept: False for a setting of the dial, which the next one replaces.
        passed: the verdict of the latest gate, if there is one and it can be checked on these lists.
        score_kept: the share of the total score that is left after re-ranking.
    """

    plan: EditablePlan
    result: Result
    before: Result | None = None
    kept: bool = True
    passed: bool | None = None
    score_kept: float = 1.0

    def against(self, baseline: Result, latest: EditablePlan) -> "HistoryEntry":
        plan = self.plan.with_options("evaluate", latest["evaluate"])
        try:
            gate = Gate.of(plan["evaluate"])
            passed = gate.check([self.result], self.before).passed if gate.rules else None
        except ProvfairError:
            passed = None
        result = self.result if self.result is baseline else self.result.beside(baseline)
        return replace(self, plan=plan, result=result, passed=passed)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Entries on the same data, groups, target and k, baseline first, with the latest `evaluation`."""

    evaluation: Evaluation
    entries: tuple[HistoryEntry, ...]


@dataclass(frozen=True, eq=False)
class History:
    comparisons: tuple[Comparison, ...] = ()

    def adding(self, outcome: PlanOutcome, kept: bool = True) -> "History":
        """The history with these lists, and with their model's lists before re-ranking."""
        plan, evaluation = outcome.plan, outcome.evaluation
        before = outcome.other_model or plan.plain
        comparisons = {_comparison_key(c.entries[0].plan, c.evaluation): c for c in self.comparisons}
        earlier = comparisons.pop(_comparison_key(before, evaluation), None)
        entries = {entry.plan.key("rerank"): entry for entry in (earlier.entries if earlier else ())}
        if evaluation.baseline:
            entries[before.key("rerank")] = HistoryEntry(before, evaluation.baseline)
        if outcome.plain:
            entries[plan.plain.key("rerank")] = HistoryEntry(plan.plain, outcome.plain, evaluation.baseline)
        key = plan.key("rerank")
        kept = kept or (key in entries and entries[key].kept)
        score = score_kept(outcome.run.stage("rerank"))
        entries[key] = HistoryEntry(plan, outcome.result, evaluation.baseline, kept, score_kept=score)
        first = next(iter(entries.values()))
        shown = (entry for entry in entries.values() if entry.kept or entry in (first, entries[key]))
        latest = Comparison(evaluation, tuple(entry.against(first.result, plan) for entry in shown))
        return History((*comparisons.values(), latest))


def label(plan: EditablePlan) -> str:
    """What makes a plan's lists, in few words.

    >>> label(EditablePlan.demo().changed("train", lambda_="auto").changed("rerank", at_least=True))
    'bpr lambda=auto → balance at-least'
    """
    return " → ".join(stage_label(plan, stage) for stage in plan.active[1:-1]) or "the scores as given"


def lists_labels(outcome: PlanOutcome) -> tuple[str | None, str]:
    """What the lists before are, if there are any, and what those on screen are."""
    plan, has_before = outcome.plan, outcome.before is not None
    if plan.is_audit:
        return plan["data"].get("baseline") if has_before else None, str(plan.path)
    return label(outcome.other_model or plan.plain) if has_before else None, label(plan)


def stage_label(plan: EditablePlan, stage: str) -> str:
    """A stage's command or method, with the options that are not at their defaults."""
    # An opened run records every default that its stages resolved, which would make the label long.
    options = {name: v for name, v in plan[stage].items() if plan.stored[stage].get(name) != v}
    name = plan.command(stage)
    if methods := methods_of(stage):
        name = plan.method(stage)
        options.pop(methods.option, None)
    return " ".join([name, *(_spelled(*option) for option in options.items())])


def _spelled(name: str, value: Any) -> str:
    if name in ("target", "strategy"):
        return value_text(value)
    if isinstance(value, tuple):
        value = ",".join(value)
    return key_of(name) if value is True else f"{key_of(name)}={value_text(value)}"


def _comparison_key(before: EditablePlan, evaluation: Evaluation) -> tuple[object, ...]:
    exposure = evaluation.k, evaluation.credit, evaluation.attention, evaluation.has_traffic
    return before.key("train"), *evaluation.scopes, *exposure


class Fix(NamedTuple):
    purpose: str
    plan: EditablePlan


@dataclass(frozen=True, eq=False)
class Explained:
    """The explanations have no commands, since the app offers `fixes` in their place."""

    after: Explanation
    before: Explanation | None
    fixes: list[Fix]

    @classmethod
    def of(cls, outcome: PlanOutcome) -> "Explained":
        (steps, earlier), plan, origin = _steps(outcome), outcome.plan, _origin(outcome)
        after = Explanation.of(steps, earlier, None, origin)
        before = Explanation.of(earlier, None, None, origin) if earlier else None
        fixes = list(_fixes(after, plan, plan))
        if before:
            model = (outcome.other_model or plan).with_options("evaluate", plan["evaluate"])
            fixes += _fixes(before, model, plan)
        distinct = {fix.plan.key(): fix for fix in fixes if fix.plan != plan}
        return cls(_bare(after), _bare(before) if before else None, list(distinct.values()))


def explain_provider(outcome: PlanOutcome, provider: str) -> Explanation:
    return _bare(Explanation.of(*_steps(outcome), provider, _origin(outcome)))


@lru_cache(maxsize=1)
def _steps(outcome: PlanOutcome) -> tuple[Steps, Steps | None]:
    """What `explain` works from, for the lists on screen and for those before."""
    steps = Steps.of(outcome.after)
    if outcome.before is None:
        return steps, None
    return steps, steps.before_reranking(BEFORE) if outcome.before.plain else Steps.of(outcome.before)


def _bare(explanation: Explanation) -> Explanation:
    return replace(explanation, remedies=())


def _origin(outcome: PlanOutcome) -> Origin:
    measured = outcome.plan["evaluate"]
    aim = {name: measured.get(name) for name in ("target", "group")}
    return Origin.of(None, True, InputReader(TableOptions.among(measured)), aim, "")


def _fixes(explanation: Explanation, model: EditablePlan, shown: EditablePlan) -> Iterator[Fix]:
    """Each remedy as a change to the plan of the model that was explained, which has its own `train`."""
    for remedy in () if model.is_audit else explanation.remedies:
        plan = model
        for stage in (step for step in remedy.stages if step.name != "train"):
            given = {name: value for name, value in stage.options.items() if value is not None}
            kept = {name: value for name, value in shown.exposure_options.items() if value is not None}
            plan = plan.with_options(stage.name, given | kept).switched(stage.name, on=True)
        yield Fix(remedy.purpose.rstrip(":") + ".", plan)


class AppError(Exception):
    """A message for the screen. `options` are those that it mentions, each with any value that it gives."""

    def __init__(self, text: str, options: Mapping[str, str] | None = None) -> None:
        super().__init__(text)
        self.options = options or {}

    @classmethod
    def of(cls, error: BaseException) -> "AppError":
        if isinstance(error, ProvfairError):
            options: dict[str, str] = {}

            def mention(name: str, value: str) -> str:
                options.setdefault(name, value)
                return in_form(name, value)

            return cls(spelled(error.message, mention), options)
        if isinstance(error, OSError):
            return cls(str(error))
        if isinstance(error, MemoryError):
            return cls("Out of memory. Use less data, fewer candidates, or a larger machine.")
        return cls(f"{type(error).__name__}: {error}. This is a bug in provfair; please report it.")

    def fields(self, plan: EditablePlan, failed: str) -> dict[str, str]:
        """The field to change in each form that has one. The stage that failed may not be among them."""
        stages = [name for name in plan.shown_stages[: plan.number(failed)] if name in plan or name == failed]
        forms = {stage: {p.name: p for p in plan.all_fields(stage)} for stage in reversed(stages)}
        named: dict[str, list[str]] = {}
        for name in self.options:
            if having := [stage for stage, fields in forms.items() if name in fields]:
                # An option that the failed stage lacks came from the stage that was given it.
                stage = next((form for form in having if form == failed or name in plan[form]), having[0])
                named.setdefault(stage, []).append(name)
        if quoting := [p.name for p in forms[failed].values() if self._quotes(p, plan[failed].get(p.name))]:
            named.setdefault(failed, quoting)
        # A field that was filled in is likelier to be wrong. One that is named with a value is often advice.
        return {
            stage: min(names, key=lambda name: (name not in plan[stage], bool(self.options.get(name))))
            for stage, names in named.items()
        }

    def _quotes(self, field: Parameter, value: object) -> bool:
        """A message about a file or a rule names it, and not its option."""
        return field.kind in ("path", "texts") and any(
            str(member).replace(" ", "") in str(self).replace(" ", "") for member in each(value)
        )


class Failure(NamedTuple):
    stage: str
    error: AppError
    by_dial: bool = False


class Frontier(NamedTuple):
    """The points so far, and the settings that are `waiting`. Dials with one `key` share a frontier."""

    key: object = None
    points: tuple[DialPoint, ...] = ()
    waiting: tuple[float, ...] = ()

    def for_dial(self, dial: Dial | None) -> "Frontier":
        if dial is None:
            return Frontier()
        key = dial.subject, dial.frontier_plan, tuple(dial.frontier_stops)
        return self if key == self.key else Frontier(key, (), key[-1])


@dataclass(frozen=True, eq=False)
class View:
    """What there is to show.

    Attributes:
        asked: the dial's position while the lists for it are being made.
        explained: the latest outcome that was explained, and what came of it.
        running: the stage that is running.
        epochs: the metrics of each epoch of a training that is under way, or was cancelled.
        user: whose lists are shown.
        search: the text that rows must hold to be shown.
    """

    pipeline: Pipeline
    history: History = field(default_factory=History)
    dial: Dial | None = None
    asked: float | None = None
    frontier: Frontier = field(default_factory=Frontier)
    explained: tuple[PlanOutcome, Explained | AppError] | None = None
    running: str | None = None
    epochs: Sequence[Mapping[str, float | None]] | None = None
    failure: Failure | None = None
    is_cancelled: bool = False
    user: int | None = None
    search: str = ""

    @property
    def outcome(self) -> PlanOutcome | None:
        return self.pipeline.outcome

    @property
    def is_busy(self) -> bool:
        return self.running is not None or self.asked is not None

    @property
    def setting(self) -> float | None:
        if self.asked is not None or self.dial is None or self.outcome is None:
            return self.asked
        return self.dial.setting(self.outcome)

    @cached_property
    def is_turning(self) -> bool:
        """Whether the lists on screen are not yet those of the dial's position."""
        if self.asked is None or self.dial is None or self.outcome is None:
            return False
        return self.dial.plan_at(self.pipeline.plan, self.asked) != self.outcome.plan

    @property
    def explanation(self) -> Explained | AppError | None:
        """The explanation of the lists on screen, once it is ready."""
        return self.explained[1] if self.explained and self.explained[0] is self.outcome else None

    def matches(self, *texts: str | None) -> bool:
        wanted = self.search.casefold()
        return any(wanted in text.casefold() for text in texts if text is not None)


@dataclass(frozen=True)
class Slot:
    """An item in one of the two lists, with its place in each, from 1, or None where it is not listed."""

    item: str
    groups: tuple[str, ...]
    score: float | None
    before: int | None
    after: int | None


def user_number(run: Run, user: str) -> int:
    try:
        return run.users.index(user.strip())
    except ValueError:
        raise InputError(f"There is no user {quoted(user)}. Ids look like {quoted(run.users[0])}.") from None


def comparable_before(outcome: PlanOutcome) -> System | None:
    """The lists before, if each user has the same row in them. The rows of two logs are not alike."""
    before, run = outcome.before, outcome.run
    if before is None or before.run.users is run.users:
        return before
    return None if run.log or before.run.log or len(before.run.users) != len(run.users) else before


def user_lists(outcome: PlanOutcome, user: int) -> tuple[list[Slot], list[Slot]]:
    """The user's list before, and after. With nothing to compare, the two are the same."""
    before, after = (
        _top(system, user, user + 1)
        for system in (comparable_before(outcome) or outcome.after, outcome.after)
    )
    was, now = (
        dict(zip(ranked.items.tolist(), (ranked.slot_positions() + 1).tolist(), strict=True))
        for ranked in (before, after)
    )
    attributes = [groups for groups in outcome.after.context.attributes if groups]

    def slots(ranked: Ranked) -> list[Slot]:
        scores = [None] * len(ranked.items) if ranked.scores is None else ranked.scores.tolist()
        return [
            Slot(
                outcome.run.catalog.items[item],
                tuple(
                    groups.names[group]
                    for groups in attributes
                    for group in groups.counts[[item]].nonzero()[1]
                ),
                score,
                was.get(item),
                now.get(item),
            )
            for item, score in zip(ranked.items.tolist(), scores, strict=True)
        ]

    return slots(before), slots(after)


def next_user(outcome: PlanOutcome, user: int, step: int = 1) -> int:
    """The next (or previous) user whose list changed. If no list changed, the next user who has one."""
    for before in dict.fromkeys((comparable_before(outcome), None)):
        for start, stop in _blocks_from(user, step, outcome.after.lists.n_users):
            after = _top(outcome.after, start, stop)
            wanted = _differ(_top(before, start, stop), after) if before else after.lengths > 0
            if wanted.any():
                return start + int(np.flatnonzero(wanted)[0 if step > 0 else -1])
    return 0


def _blocks_from(user: int, step: int, n_users: int) -> Iterator[tuple[int, int]]:
    """Every user once, going round from this one. Runs may be too large to compare whole."""
    first = user + (step > 0)
    blocks = [
        (start, min(start + _USERS_PER_BLOCK, high))
        for low, high in ((first, n_users), (0, first))
        for start in range(low, high, _USERS_PER_BLOCK)
    ]
    return iter(blocks if step > 0 else reversed(blocks))


def _top(system: System, start: int, stop: int) -> Ranked:
    context = system.context
    return system.lists.block(start, stop).shown(context.k, context.rank_gaps or "close")


def _differ(before: Ranked, after: Ranked) -> Bools:
    differ = before.lengths != after.lengths
    old, new = (lists.keep(~differ[lists.slot_users()]) for lists in (before, after))
    differ[new.slot_users()[old.items != new.items]] = True
    return np.asarray(differ)
