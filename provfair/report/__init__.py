"""One self-contained HTML page about a result, for a reader who is not an engineer."""

from typing import TYPE_CHECKING

from provfair.evaluation.evaluation import Evaluation
from provfair.explanations.explain import Explanation
from provfair.report.document import Document
from provfair.report.evaluation import evaluation_document
from provfair.report.explanation import explanation_document
from provfair.report.method import Provenance

if TYPE_CHECKING:
    from provfair.sweeps.result import Sweep


def document_of(result: "Evaluation | Explanation | Sweep", provenance: Provenance) -> Document:
    if isinstance(result, Evaluation):
        return evaluation_document(result, provenance)
    if isinstance(result, Explanation):
        return explanation_document(result, provenance)
    from provfair.report.sweep import sweep_document  # The other reports need not load the sweeps.

    return sweep_document(result, provenance)


def report_html(result: "Evaluation | Explanation | Sweep", provenance: Provenance) -> str:
    return document_of(result, provenance).html()
