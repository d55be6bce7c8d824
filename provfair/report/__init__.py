"""One self-contained HTML page about a result, for a reader who is not an engineer."""

from provfair.evaluation.evaluation import Evaluation
from provfair.explanations.explain import Explanation
from provfair.report.evaluation import evaluation_document
from provfair.report.explanation import explanation_document
from provfair.report.method import Provenance


def report_html(result: Evaluation | Explanation, provenance: Provenance) -> str:
    if isinstance(result, Evaluation):
        return evaluation_document(result, provenance).html()
    return explanation_document(result, provenance).html()
