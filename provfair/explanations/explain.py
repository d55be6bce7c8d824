"""`explain` finds where each group or provider loses exposure, and the command that would fix it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Unpack

from provfair.api.common import (
    AttentionOption,
    Exclude,
    InMemory,
    K,
    MinRating,
    Scratch,
    TargetOption,
    Traffic,
    TrainTable,
    list_length,
)
from provfair.api.evaluate import RankGapsOption, open_inputs
from provfair.api.inputs import InputReader
from provfair.core.errors import InputError, OptionError
from provfair.core.options import Option, checked
from provfair.core.progress import Progress, Update, silent
from provfair.core.shown import Shown
from provfair.core.spelling import option
from provfair.core.text import sample
from provfair.data.attention import Attention
from provfair.data.groups import Credit
from provfair.data.ranked import LogOptions
from provfair.data.run import Run
from provfair.evaluation.systems import (
    AFTER,
    BEFORE,
    EvaluationContext,
    System,
    aimed_target,
    count_notes,
    stage_notes,
)
from provfair.explanations.funnel import STEPS, Funnel, Steps, Survivors, all_survivors, funnels_of
from provfair.explanations.providers import ProviderExplanation, most_exposed, provider_records
from provfair.explanations.remedies import Advisor, Origin, Remedy
from provfair.explanations.slices import with_slices
from provfair.files.source import Source, as_input
from provfair.io.tables.options import TableArguments, TableOptions, takes_tables
from provfair.runtime.storage import Storage

SCHEMA = 1

_PROVIDERS_NAMED = 2


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Shown):
    """Why one set of lists shares exposure as it does.

    Attributes:
        funnels: every group of every attribute. `overall` has the whole catalog's items and providers.
        focus: the group that is most harmed or, if none is short, the minority.
        slices: every group in each slice, the worst slice first. `slice_focus` is the first that is short.
        top_providers: those with most of that group's exposure, or of all, each with their part of it.
        provider: the one that was asked about.
        remedies: the commands that fit, the one for the gap first.
        summary: how tables were read, which `brief` says in fewer lines.
        reading_notes: the notes on those tables, with the examples of users' ids that `notes` leave out.
        notes: warnings for the user.
    """

    name: str
    k: int
    credit: Credit
    funnels: Sequence[Funnel]
    overall: Survivors
    focus: Funnel | None
    top_providers: Sequence[tuple[str, float]]
    provider: ProviderExplanation | None
    remedies: Sequence[Remedy]
    notes: Sequence[str]
    steps: Steps = field(repr=False)
    baseline_steps: Steps | None = field(repr=False)
    summary: Sequence[str] = ()
    brief: Sequence[str] = ()
    reading_notes: Sequence[str] = field(default=(), repr=False)
    slices: Sequence[Funnel] = field(default=(), repr=False)
    slice_focus: Funnel | None = None

    @classmethod
    def of(cls, steps: Steps, baseline: Steps | None, provider: str | None, origin: Origin) -> "Explanation":
        context = steps.system.context
        (funnels, slices), overall = with_slices(steps, funnels_of(steps, baseline)), all_survivors(steps)
        in_slice = next((funnel for funnel in slices if funnel.is_short), None)
        focus, advisor = _focus(funnels, context), Advisor(steps, funnels, origin, slices)
        one = None if provider is None else ProviderExplanation.of(provider, steps, baseline)
        if one is not None:
            remedies = list(advisor.for_provider(one))
        else:
            short = focus if focus and focus.is_short else in_slice
            remedies = list(advisor.for_gap(short)) if short else []
            remedies += advisor.for_providers(focus, overall)
        return cls(
            name=steps.system.name,
            k=context.k,
            credit=context.groups.credit,
            funnels=funnels,
            overall=overall,
            focus=focus,
            top_providers=most_exposed(steps, focus, _PROVIDERS_NAMED),
            provider=one,
            remedies=remedies,
            notes=[
                *stage_notes(context, plain=False),
                *count_notes(steps.totals["exposure"][0], with_accuracy=False),
            ],
            steps=steps,
            baseline_steps=baseline,
            slices=slices,
            slice_focus=in_slice,
        )

    @property
    def baseline(self) -> str | None:
        """The name of the lists that providers are compared with."""
        return self.baseline_steps.system.name if self.baseline_steps else None

    @property
    def command(self) -> str | None:
        """The shell command that fits the cause."""
        return self.remedies[0].command if self.remedies else None

    def providers(self) -> list[dict[str, Any]]:
        """A row for each provider, most exposed first, ready for `pandas.DataFrame` or `polars.DataFrame`."""
        return list(provider_records(self.steps, self.baseline_steps))

    def records(self) -> list[dict[str, Any]]:
        """What `--format csv` prints: one provider's items, or else the providers, or else the groups."""
        if self.provider is not None:
            return self.provider.item_records()
        if self.overall.providers:
            return self.providers()
        return [
            {"by": funnel.by, "group": funnel.group, "target": funnel.target}
            | {step: funnel.shares.get(step) for step in STEPS}
            | {f"{step}_items": funnel.survivors.items.get(step) for step in STEPS}
            | {"baseline": funnel.baseline, "gap_at_equal_popularity": funnel.gap_at_equal_popularity}
            for funnel in self.funnels
        ]

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        attributes: dict[str, Any] = {}
        for funnel in self.funnels:
            attributes.setdefault(funnel.by, {"groups": {}})["groups"][funnel.group] = funnel.to_dict()
        return {
            "schema": SCHEMA,
            "name": self.name,
            "baseline": self.baseline,
            "k": self.k,
            "credit": self.credit,
            "attributes": attributes,
            "slices": [
                {"slice": dict(funnel.slice), "by": funnel.by, "group": funnel.group, **funnel.to_dict()}
                for funnel in self.slices
            ],
            "overall": self.overall.to_dict(),
            "focus": self.focus and {"by": self.focus.by, "group": self.focus.group},
            "top_providers": [{"provider": name, "share": share} for name, share in self.top_providers],
            "provider": self.provider and self.provider.to_dict(),
            "command": self.command,
            "remedies": [{"purpose": remedy.purpose, "command": remedy.command} for remedy in self.remedies],
            "notes": list(self.notes),
        }


def _focus(funnels: Sequence[Funnel], context: EvaluationContext) -> Funnel | None:
    """The named group, or else the most harmed, a minority, or the one with fewest providers shown."""
    by_label = {(funnel.by, funnel.group): funnel for funnel in funnels}
    for groups in context.attributes:
        if label := context.group_of(groups):
            return by_label[groups.by, label]
    if short := [funnel for funnel in funnels if funnel.is_short]:
        return max(short, key=lambda funnel: funnel.harm)
    for groups in filter(None, context.attributes):
        if (minority := groups.minority()) is not None:
            return by_label[groups.by, groups.names[minority]]
    return min(
        funnels, key=lambda funnel: (funnel.survivors.providers_shown or 0, -funnel.target), default=None
    )


@checked
@takes_tables
def explain(
    source: Run | Source,
    *,
    provider: Annotated[
        str | None, Option("Explain this provider's exposure, item by item.", metavar="ID|NAME")
    ] = None,
    baseline: Annotated[
        Run | Source | None,
        Option("Earlier lists, or one value of --compare. By default a run's lists before re-ranking."),
    ] = None,
    compare: Annotated[
        str | None,
        Option(
            "A column whose two values are the baseline and the lists.", metavar="COLUMN", for_tables=True
        ),
    ] = None,
    k: K = None,
    target: TargetOption = None,
    group: Annotated[
        str | None, Option("Explain this group's gap, in place of the most harmed group's.", metavar="LABEL")
    ] = None,
    attention: AttentionOption = None,
    traffic: Traffic = None,
    exclude: Exclude = None,
    rank_gaps: RankGapsOption = None,
    train: TrainTable = None,
    min_rating: MinRating = None,
    in_memory: InMemory = False,
    scratch: Scratch = None,
    command_suffix: str = "",
    progress: Progress = silent,
    **tables: Unpack[TableArguments],
) -> Explanation:
    """Follow each group from the catalog to its exposure, or explain one provider's exposure.

    Args:
        source: a run, a run file, or a table of lists, of scores or of logged impressions.
        provider: the id or the name of one provider.
        baseline: the lists that exposure is compared with.
        train: the interactions behind a table, which tell the data's part of a gap from the model's.
        command_suffix: text to add to each command of the remedies.

        The other options are those of `evaluate`.

    Returns:
        An `Explanation`, with each group's funnel, a row for each provider, and the command that fits.

    Example:
        >>> import polars as pl
        >>> lists = pl.DataFrame({"user": [1, 2, 3, 4], "item": ["a", "a", "a", "b"], "rank": 1})
        >>> artists = {"artist": ["ann", "bo", "cy"], "gender": ["female", "male", "male"]}
        >>> providers = pl.DataFrame({"item": ["a", "b", "c"], **artists})
        >>> rows = explain(lists, providers=providers, k=1).providers()
        >>> [(row["provider"], row["exposure"]) for row in rows]
        [('ann', 0.75), ('bo', 0.25), ('cy', 0.0)]
    """
    options, storage = TableOptions(**tables), Storage(scratch, in_memory)
    reader = InputReader(
        options,
        train,
        None,
        min_rating,
        storage,
        progress,
        traffic,
        exclude,
        LogOptions(rank_gaps=rank_gaps),
    )
    Attention.of(attention)  # a mistake in it should not wait for a large table
    given = source if isinstance(source, Run) else as_input(source)
    inputs, reference = open_inputs([given], baseline, compare, reader)
    name, run = _only(inputs)
    length = list_length(k, run, attention)
    model = Attention.of(run.settings.attention if attention is None else attention)

    def steps_of(name: str, run: Run) -> Steps:
        attributes = reader.attributes_of(run, required=run.catalog.providers is None)
        context = EvaluationContext(
            run,
            attributes,
            run.targets(attributes, target or aimed_target([inputs[0][1]], attributes)),
            length,
            group,
            rank_gaps,
            model,
            storage,
        )
        steps = Steps.of(System(name, context))
        if not steps.weights["exposure"].any():
            raise InputError(f"{name} has no lists to explain: nothing is shown in the top {length}.")
        return steps

    progress(Update("Measuring", 0))
    is_before_and_after = reference is None and run.lists is not None
    steps = steps_of(AFTER if is_before_and_after else name, run)
    earlier = steps.before_reranking(BEFORE) if is_before_and_after else reference and steps_of(*reference)

    is_run = isinstance(given, Run) or given.is_run
    is_file = not isinstance(given, Run) and isinstance(given.content, Path) and compare is None
    asked = {"target": target, "group": group}
    origin = Origin.of(name if is_file else None, is_run, reader, asked, command_suffix)
    stored = len(run.stages) - reader.n_stages if is_run else 0
    summary = [line for stage in run.stages[stored:] for line in stage.summary]
    brief = [line for stage in run.stages[stored:] for line in stage.brief]
    noted = [line for stage in run.stages[stored:] for line in stage.notes]
    return replace(
        Explanation.of(steps, earlier, provider, origin), summary=summary, brief=brief, reading_notes=noted
    )


def _only(inputs: Sequence[tuple[str, Run]]) -> tuple[str, Run]:
    if len(inputs) > 1:
        raise OptionError(
            f"{option('compare')} gives {len(inputs)} sets of lists besides any {option('baseline')}: "
            f"{sample(name for name, _ in inputs)}. One is explained at a time, so keep only its rows and "
            "the baseline's."
        )
    return inputs[0]
