"""Running settings with seeds: one trial, the stages that trials share, and their checkpoints."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from provfair import __version__
from provfair.api.common import DEFAULT_K, list_length
from provfair.api.inputs import InputReader
from provfair.backbones.base import groupings_of, scorable_items
from provfair.core.errors import CancelledError, ProvfairError
from provfair.core.progress import Progress, Update, silent
from provfair.data.arrays import Bools, Floats
from provfair.data.attention import Attention
from provfair.data.groups import Credit, Groups
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.data.run import STAGE_ORDER, Run
from provfair.data.run_file import load, to_arrays
from provfair.data.target import AskedTarget
from provfair.evaluation.gate import Gate, slice_checks
from provfair.evaluation.result import Measurement, Result
from provfair.evaluation.systems import BEFORE, EvaluationContext, System
from provfair.files.atomic import atomic_write
from provfair.metrics.registry import METRICS
from provfair.pipeline.plan import Plan
from provfair.pipeline.workspace import StageCache, context_for, rerank_and_measure, with_score_kept
from provfair.runtime.executors import InlineExecutor, capacity_of

_USERS_PER_SPARED_USER = 5

_ABANDONED_AFTER_SECONDS = 14 * 24 * 3600

_HEARTBEAT_SECONDS = 0.1


def validation_view(run: Run, spares_users: bool = False) -> Run:
    """The run with candidates that leave out training items only, and its validation items as the test.

    A validation item becomes a candidate only if its score is high enough. If all were added, a re-ranker
    that reaches far down a list would find mostly relevant items there, and look better than it is.

    A re-ranker that fits a parameter on validation items must not be measured on the same ones. So with
    `spares_users`, every fifth user keeps theirs as validation items, and is left out of accuracy.
    """
    scoring = run.settings.scoring
    assert scoring is not None
    assert run.validation_scores is not None
    held = run.validation
    spared = (held.users % _USERS_PER_SPARED_USER == 1) & (spares_users and run.factors is not None)
    test = Interactions(held.users[~spared], held.items[~spared])
    merged = _with_items(run, test, run.validation_scores[~spared])
    wanted = merged.slot_positions() < max(scoring.depth, scoring.k)
    for groups in groupings_of(run):
        wanted |= _best_of_each_group(merged, groups, scoring.k)
    return replace(
        run.before("rerank"),
        candidates=merged.keep(wanted),
        validation=Interactions(held.users[spared], held.items[spared]),
        validation_scores=run.validation_scores[spared],
        test=test,
    )


def _with_items(run: Run, held: Interactions, held_scores: Floats) -> Ranked:
    candidates = run.candidates
    assert candidates is not None
    assert candidates.scores is not None
    scored = (candidates.lengths > 0)[held.users] & scorable_items(run)[held.items]
    users = np.append(candidates.slot_users(), held.users[scored])
    items = np.append(candidates.items, held.items[scored])
    scores = np.append(candidates.scores, held_scores[scored])
    return Ranked.by_score(users, items, scores, candidates.n_users)


def _best_of_each_group(lists: Ranked, groups: Groups, k: int) -> Bools:
    """For each slot, whether it is among its user's first k of some group."""
    by_group = groups.counts[lists.items].tocsc()
    slots = by_group.indices
    pairs = np.repeat(np.arange(len(groups)), np.diff(by_group.indptr)) * lists.n_users
    pairs += lists.slot_users()[slots]
    wanted = np.zeros(len(lists.items), np.bool_)
    wanted[slots[np.arange(len(pairs)) - np.searchsorted(pairs, pairs) < k]] = True
    return wanted


@dataclass(frozen=True)
class SharedOptions:
    """The options that every setting runs with and is measured against.

    Attributes:
        k: None for the default.
        first_attribute: with several attributes, the `by` and `target` of a stage that works on one.
        on_validation: whether settings are chosen by validation NDCG, rather than by score kept.
        spares_users: whether some users' validation items are kept for re-ranking to learn from.
        gate: the rules to check on each slice, since a trial does not keep its slices.
    """

    k: int | None
    by: str | Sequence[str] | None
    credit: Credit | None
    target: AskedTarget
    group: str | None
    attention: str | None
    first_attribute: Mapping[str, Any]
    similarity: bool
    on_validation: bool
    spares_users: bool = False
    gate: Gate = field(default_factory=Gate)

    @classmethod
    def of(
        cls,
        run: Run,
        reader: InputReader,
        k: int | None,
        target: AskedTarget,
        group: str | None,
        attention: str | Sequence[float] | None,
        similarity: bool,
    ) -> "SharedOptions":
        """From the options of `sweep`, for the run that the reader opened."""
        k, attention = list_length(k, run, attention), attention or run.settings.attention
        model = Attention.of(attention)
        earlier = [model.default_k, *(stage.k for stage in run.stages)]
        attributes = reader.attributes_of(run, required=run.catalog.providers is None)
        first = {}
        if len(attributes) > 1:
            first = {"by": attributes[0].by, "target": target and run.targets(attributes, target)[0].name}
        has_model = run.candidates is None or run.stage("train") is not None
        return cls(
            k=None if all(length in (None, DEFAULT_K) for length in (k, *earlier)) else k,
            # With provider tables, reading has already grouped the run by the columns that `by` names.
            by=reader.options.by if reader.options.providers is None else None,
            credit=reader.options.credit,
            target=target,
            group=group,
            attention=model.text if attention else None,
            first_attribute=first,
            similarity=similarity,
            on_validation=has_model and len(run.validation) > 0,
        )


@dataclass(frozen=True)
class Trial:
    """`choice` is what a setting is chosen by. `test` is what `evaluate` gives for its final lists."""

    choice: Measurement
    test: Measurement
    notes: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class ScoredRun:
    """A run with candidates, ready to be re-ranked and measured on its test and validation splits."""

    test: EvaluationContext
    validation: EvaluationContext | None

    @classmethod
    def of(cls, cache: StageCache, plan: Plan, shared: SharedOptions, progress: Progress) -> "ScoredRun":
        run = cache.run(plan.before("rerank"), progress)
        view = validation_view(run, shared.spares_users) if shared.on_validation else None
        return cls(context_for(run, vars(shared)), context_for(view, vars(shared)) if view else None)

    def trial(self, plan: Plan, shared: SharedOptions, progress: Progress) -> Trial:
        def measure(context: EvaluationContext) -> tuple[Measurement, list[str]]:
            run, result = rerank_and_measure(context, plan, shared.similarity, progress)
            notes = [note for stage in run.stages if stage.name in STAGE_ORDER for note in stage.notes]
            metrics, failed = with_score_kept(result, run), _failed_slices(shared.gate, result, context)
            return replace(
                result.measurement(), name="a setting", metrics=metrics, failed_slices=failed
            ), notes

        test, notes = measure(self.test)
        return Trial(measure(self.validation)[0] if self.validation else _without_accuracy(test), test, notes)


def _failed_slices(gate: Gate, result: Result, context: EvaluationContext) -> dict[str, str]:
    """Only a table has slices, so the baseline is its lists before re-ranking."""
    if not (result.slices and gate.rules):
        return {}
    baseline = System(BEFORE, context, plain=True).measure(False) if gate.baseline_rules else None
    checks = slice_checks(gate.rules, [replace(result, name="a setting")], baseline, gate.min_labelled)
    return {
        check.rule.text: f"fails {check.text} in {check.part.name} with {check.value:.6g}"
        for check in reversed(checks)
        if not check.passed
    }


def _without_accuracy(test: Measurement) -> Measurement:
    hidden = {name: None for name, metric in METRICS.items() if metric.needs_test}
    intervals = {name: ends for name, ends in test.intervals.items() if name not in hidden}
    metrics = {name: hidden.get(name, value) for name, value in test.metrics.items()}
    attributes = {by: _without_accuracy(part) for by, part in test.attributes.items()}
    return replace(test, metrics=metrics, intervals=intervals, attributes=attributes)


@dataclass
class Checkpoints:
    """Trials and trained runs, by the key of their plan. Without a folder, nothing is kept.

    An entry that cannot be written or read is never an error: the work is simply done again.
    """

    folder: Path | None
    unwritable: bool = False

    @classmethod
    def for_sweep(cls, run: Run, options: object) -> "Checkpoints":
        """The checkpoints for exactly this run's content, these options and this version of provfair."""
        digest = hashlib.sha256(repr((__version__, options)).encode())
        for name, values in sorted(to_arrays(run).items()):
            array = np.ascontiguousarray(values)
            digest.update(repr((name, array.dtype.str, array.shape)).encode())
            digest.update(array.data)
        try:
            cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        except RuntimeError:  # no home folder, as for an arbitrary user id in a container
            return cls(None, unwritable=True)
        return cls(Path(cache, "provfair", "sweeps", digest.hexdigest()))

    def trial(self, key: str) -> Trial | None:
        if path := self._path(key, ".json"):
            with suppress(OSError, ValueError, LookupError, TypeError):
                kept = json.loads(path.read_bytes())
                choice, test = (Measurement.from_fields(kept[name]) for name in ("choice", "test"))
                return Trial(choice, test, kept["notes"])
        return None

    def model(self, key: str) -> Run | None:
        if path := self._path(key, ".npz"):
            with suppress(ProvfairError):
                return load(path)
        return None

    def save(self, key: str, result: Trial | Run) -> None:
        path = self._path(key, ".npz" if isinstance(result, Run) else ".json")
        if path is None:
            return
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if isinstance(result, Run):
                result.save(path)
            else:
                with atomic_write(path) as file:
                    file.write(json.dumps(asdict(result)).encode())
        except (OSError, ProvfairError):
            self.unwritable = True

    def drop_model(self, key: str) -> None:
        if path := self._path(key, ".npz"):
            with suppress(OSError):
                path.unlink()

    def discard(self) -> None:
        """Remove these checkpoints, abandoned ones, and the folders that this leaves empty."""
        if self.folder is None:
            return
        shutil.rmtree(self.folder, ignore_errors=True)
        with suppress(OSError):
            for other in self.folder.parent.iterdir():
                if time.time() - other.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    shutil.rmtree(other, ignore_errors=True)
            for folder in self.folder.parents[:2]:
                folder.rmdir()

    def _path(self, key: str, ending: str) -> Path | None:
        return self.folder and self.folder / (hashlib.sha256(key.encode()).hexdigest() + ending)


class _Step(NamedTuple):
    """One task for a worker, the plans that wait for it, and what to do with its result."""

    work: Callable[[Progress], Any]
    plans: Sequence[Plan]
    then: Callable[[Any], None]


@dataclass(eq=False)
class SweepRunner:
    """Steps are taken depth first, so that only the models in use are in memory.

    `resumed` counts the results that came from checkpoints.
    """

    cache: StageCache
    shared: SharedOptions
    executor: Executor
    checkpoints: Checkpoints
    progress: Progress
    resumed: int = 0
    _outcomes: dict[str, Trial | ProvfairError] = field(default_factory=dict)
    _total: int = 0
    _keeps_models: bool = False
    _ready: list[_Step] = field(default_factory=list)
    _models: dict[str, ScoredRun] = field(default_factory=dict)

    def run(self, plans: Iterable[Plan], to_follow: int = 0) -> None:
        """Run the plans that have no outcome yet. If more are `to_follow`, their models stay in memory."""
        waiting = {key: plan for plan in plans if (key := plan.key()) not in self._outcomes}
        self._total = len(self._outcomes) + len(waiting) + to_follow
        self._keeps_models = bool(to_follow)
        for key in list(waiting):
            if trial := self.checkpoints.trial(key):
                self._outcomes[key] = trial
                self.resumed += 1
                del waiting[key]
        self._queue_models(list(waiting.values()), self.cache)
        self._work()

    def trials(self, plans: Sequence[Plan]) -> list[Trial]:
        """The plans' trials. If one failed, its error is raised."""
        trials = []
        for plan in plans:
            if isinstance(outcome := self._outcomes[plan.key()], ProvfairError):
                raise outcome
            trials.append(outcome)
        return trials

    def _work(self) -> None:
        capacity = capacity_of(self.executor)
        # A callback cannot be sent to another process, so there a cancel takes effect between waits.
        report = self._report if isinstance(self.executor, InlineExecutor) else silent
        running: dict[Future[Any], _Step] = {}
        while self._ready or running:
            self._report()
            while self._ready and len(running) < capacity:
                step = self._ready.pop()
                running[self.executor.submit(_result_or_error, step.work, report)] = step
            for future in wait(running, _HEARTBEAT_SECONDS, FIRST_COMPLETED).done:
                step, result = running.pop(future), future.result()
                if isinstance(result, ProvfairError):
                    self._outcomes |= {plan.key(): result for plan in step.plans}
                else:
                    step.then(result)
        self._report()

    def _report(self, _: Update | None = None) -> None:
        self.progress(Update("Sweeping", len(self._outcomes), self._total))

    def _queue_models(self, plans: Sequence[Plan], cache: StageCache) -> None:
        """Queue the next stage before re-ranking, once for each group of plans that share it."""
        groups: dict[tuple[str | None, str], list[Plan]] = {}
        for plan in plans:
            stage = next(iter(cache.due(plan.before("rerank"))), None)
            groups.setdefault((stage, plan.key(stage or "train")), []).append(plan)
        for (stage, key), group in reversed(groups.items()):
            plan = group[0]
            if stage == "upsample":
                then = partial(self._queue_models, group)
                self._ready.append(_Step(partial(cache.advanced, plan), group, then))
            elif key in self._models:
                self._queue_trials(group, self._models.pop(key))
            else:
                saved = self.checkpoints.model(key) if stage else None
                start = cache.with_result(plan, "train", saved) if saved else cache
                then = partial(self._queue_trials, group, is_new=bool(stage) and not saved)
                self._ready.append(_Step(partial(ScoredRun.of, start, plan, self.shared), group, then))

    def _queue_trials(self, plans: Sequence[Plan], model: ScoredRun, is_new: bool = False) -> None:
        model_key = plans[0].key("train")
        if self._keeps_models:
            self._models[model_key] = model
        if is_new and (self._keeps_models or len(plans) > 1):
            self.checkpoints.save(model_key, model.test.run)
        left = {plan.key() for plan in plans}

        def record(key: str, trial: Trial) -> None:
            self._outcomes[key] = trial
            self.checkpoints.save(key, trial)
            left.remove(key)
            if not left and not self._keeps_models:
                self.checkpoints.drop_model(model_key)

        for plan in reversed(plans):
            work = partial(model.trial, plan, self.shared)
            self._ready.append(_Step(work, [plan], partial(record, plan.key())))


def _result_or_error(work: Callable[[Progress], Any], progress: Progress) -> Any:
    """Return an error instead of raising it, so that the other settings continue."""
    try:
        return work(progress)
    except CancelledError:
        raise
    except ProvfairError as error:
        return error.with_traceback(None)
