"""A model that was trained elsewhere."""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

from provfair.backbones.base import Backbone, Fit, Task
from provfair.backbones.validation import measured
from provfair.core.errors import OptionError
from provfair.core.options import Option
from provfair.core.spelling import option
from provfair.files.source import Source


@dataclass(frozen=True)
class Embeddings(Backbone):
    """Another model's user and item vectors, which score the whole catalog by their dot product."""

    learns: ClassVar[bool] = False

    embeddings: Annotated[
        Source | None,
        Option("A table of kind,id,factor_1,…, as `provfair export --table factors` writes it."),
    ] = None

    def fit(self, task: Task) -> Fit:
        from provfair.io.embeddings import read_embeddings
        from provfair.io.match import ReadReport

        if self.embeddings is None:
            raise OptionError(f"{option('backbone', 'embeddings')} needs {option('embeddings', 'FILE')}.")
        report = ReadReport()
        fit = measured(task, read_embeddings(self.embeddings, task.run, task.shape, report))
        return replace(
            fit,
            brief=[*report.brief, *fit.summary],
            summary=[*report.summary, *fit.summary],
            notes=[*report.notes, *fit.notes],
        )
