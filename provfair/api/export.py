"""One table out of a run."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from provfair.api.common import K, list_length
from provfair.core.errors import InputError, OptionError
from provfair.core.options import Option, checked
from provfair.core.spelling import option
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.data.run_file import load
from provfair.files.source import Source

if TYPE_CHECKING:
    from polars import DataFrame
else:
    DataFrame = object  # Reading the function's options must not load Polars.

Result = TypeVar("Result")
TableName = Literal["lists", "candidates", "train", "validation", "test", "providers", "factors", "boosts"]

_TRAIN_FIRST = "Pass it through `provfair train` first."


@checked
def export(
    run: Run | Source,
    *,
    table: Annotated[TableName, Option("The table to write.")] = "lists",
    k: K = None,
) -> DataFrame:
    """Take one table out of a run, with the original ids.

    Args:
        run: a run, or its file.
        table: `lists`, `candidates`, `train`, `validation`, `test`, `providers`, `factors` or `boosts`.
            Until the run is re-ranked, its lists are the model's plain top k.
        k: the length of the lists. By default the run's.

    Returns:
        A Polars frame. Lists and candidates have the columns `user`, `item`, `rank` and `score`.

    Example:
        >>> from provfair import synth, train
        >>> run = train(synth(users=50, items=100, interactions=1000), backbone="popular")
        >>> export(run, k=3).shape
        (150, 4)
    """
    import polars as pl

    return pl.concat(export_blocks(run, table=table, k=k))


def export_blocks(
    run: Run | Source, *, table: TableName = "lists", k: int | None = None
) -> Iterable[DataFrame]:
    """The table of `export`, in blocks of rows. Errors are raised at once, and lists are made as needed."""
    from provfair.io.runs import export as run_tables

    run = load(run)
    if k is not None and table != "lists":
        raise OptionError(
            f"{option('k')} sets the length of lists, and does not apply to {option('table', table)}."
        )
    match table:
        case "lists":
            length = list_length(k, run)
            return run_tables.lists_blocks(run, _lists(run, length), length)
        case "candidates":
            return run_tables.lists_blocks(run, _needed(run.candidates, "candidates", _TRAIN_FIRST))
        case "train":
            return [run_tables.train_table(run)]
        case "validation" | "test":
            return [run_tables.pairs_table(run, getattr(run, table))]
        case "providers":
            return [run_tables.providers_table(run)]
        case "factors":
            remedy = "Train it with a backbone that has them, such as bpr."
            return [run_tables.factors_table(run, _needed(run.factors, "factors", remedy))]
        case "boosts":
            remedy = f"`provfair rerank` with {option('save_boosts')} leaves them, or says why it cannot."
            return [run_tables.boosts_table(run, _needed(run.boosts, "boosts", remedy))]


def _needed(result: Result | None, name: str, remedy: str) -> Result:
    if result is None:
        raise InputError(f"The run has no {name}. {remedy}")
    return result


def _lists(run: Run, k: int) -> Ranked:
    """The lists or the candidates, if they are long enough to give lists of k."""
    if run.lists is not None:
        if k > (made := list_length(None, run)):
            raise OptionError(
                f"The run's lists have {made} items. Re-rank it with {option('k', k)} for more."
            )
        return run.lists
    candidates, scoring = _needed(run.candidates, "lists", _TRAIN_FIRST), run.settings.scoring
    if scoring and k > (depth := max(scoring.depth, scoring.k)):
        raise OptionError(
            f"The run keeps each user's best {depth} items. Train it with {option('candidates', k)} for more."
        )
    return candidates
