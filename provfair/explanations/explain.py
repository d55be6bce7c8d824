"""Find where each group or provider loses exposure, and the command that would change it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Unpack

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
from provfair.core.spelling import option
from provfair.core.text import sample
from provfair.data.attention import Attention
from provfair.data.log import LogOptions
from provfair.data.run import Run
from provfair.evaluation.context import EvaluationContext, aimed_target
from provfair.evaluation.systems import AFTER, BEFORE, System
from provfair.explanations.remedies import Origin
from provfair.explanations.result import Explanation
from provfair.explanations.steps import Steps
from provfair.files.source import Source, as_input
from provfair.io.tables.options import TableArguments, TableOptions, takes_tables
from provfair.runtime.executors import Cluster
from provfair.runtime.storage import Storage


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
    cluster: Cluster = None,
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
        cluster,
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
    n_tables = sum(table is not None for table in (options.providers, traffic, exclude))
    stored = len(run.stages) - n_tables if is_run else 0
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
