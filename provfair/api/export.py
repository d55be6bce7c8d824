"""One table out of a run."""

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
    DataFrame = object  # Reading the verb's options must not load Polars.

Part = TypeVar("Part")

_TRAIN_FIRST = "Pass it through `provfair train` first."


@checked
def export(
    run: Run | Source,
    *,
    table: Annotated[
        Literal["lists", "candidates", "train", "validation", "test", "providers", "factors", "boosts"],
        Option("The table to write."),
    ] = "lists",
    k: K = None,
) -> DataFrame:
    """Take one table out of a run, with the original ids.

    Lists and candidates are `user,item,rank,score`. Until the run is re-ranked, its lists are the model's
    plain top k.
    """
    from provfair.io.runs import export as run_tables

    run = load(run)
    if k is not None and table != "lists":
        raise OptionError(
            f"{option('k')} sets the length of lists, and does not apply to {option('table', table)}."
        )
    match table:
        case "lists":
            return run_tables.lists_table(run, _lists(run, k))
        case "candidates":
            return run_tables.lists_table(run, _needed(run.candidates, "candidates", _TRAIN_FIRST))
        case "train":
            return run_tables.train_table(run)
        case "validation" | "test":
            return run_tables.pairs_table(run, getattr(run, table))
        case "providers":
            return run_tables.providers_table(run)
        case "factors":
            remedy = "Train it with a backbone that has them, such as bpr."
            return run_tables.factors_table(run, _needed(run.factors, "factors", remedy))
        case "boosts":
            remedy = (
                f"`provfair rerank {option('method', 'balance')}` leaves them, unless scores tie across "
                "users."
            )
            return run_tables.boosts_table(run, _needed(run.boosts, "boosts", remedy))


def _needed(part: Part | None, name: str, remedy: str) -> Part:
    if part is None:
        raise InputError(f"The run has no {name}. {remedy}")
    return part


def _lists(run: Run, k: int | None) -> Ranked:
    length = list_length(k, run)
    if run.lists is not None:
        if length > (made := list_length(None, run)):
            raise OptionError(
                f"The run's lists have {made} items. Re-rank it with {option('k', length)} for more."
            )
        return run.lists.top(length)
    candidates = _needed(run.candidates, "lists", _TRAIN_FIRST)
    if trained := run.stage("train"):
        depth = max(trained.options["candidates"], trained.options.get("k") or 0)
        if length > depth:
            raise OptionError(
                f"The run keeps each user's best {depth} items. Train it with "
                f"{option('candidates', length)} for more."
            )
    return candidates.top(length)
