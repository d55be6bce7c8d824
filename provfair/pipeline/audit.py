"""Reading a table of lists or a log as `evaluate` does, so that it is read once and measured many times."""

from provfair.api.evaluate import log_options, open_inputs
from provfair.api.inputs import InputReader
from provfair.core.errors import OptionError
from provfair.core.progress import Progress
from provfair.core.spelling import option
from provfair.core.text import sample
from provfair.data.log import LogOptions
from provfair.data.ranked import RankGaps
from provfair.data.run import Run
from provfair.io.tables.options import TableOptions
from provfair.pipeline.plan import Plan
from provfair.pipeline.stages import Options


def log_of(options: Options, rank_gaps: RankGaps | None = None) -> LogOptions:
    return log_options(options.get("slice", ()), options.get("over"), options.get("timezone"), rank_gaps)


def read_audit(plan: Plan, progress: Progress) -> tuple[Run, Run | None]:
    """The lists, and the baseline's if the plan names one."""
    given = plan["data"]
    splits = given.get("train"), given.get("test"), given.get("min_rating")
    log = log_of(given, given.get("rank_gaps"))
    reader = InputReader(
        TableOptions.among(given), *splits, progress=progress, log=log, clicks=given.get("clicks")
    )
    inputs, baseline = open_inputs([plan.path], given.get("baseline"), given.get("compare"), reader)
    if len(inputs) > 1:
        raise OptionError(
            f"{option('compare')} gives {len(inputs)} sets of lists: {sample(name for name, _ in inputs)}. "
            f"The app audits one, against an optional {option('baseline')}. `provfair evaluate` takes more."
        )
    return inputs[0][1], baseline and baseline[1]
