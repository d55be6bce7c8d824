"""A result at a Python prompt, in a notebook's cell, and as a report that Python writes."""

import os
from dataclasses import replace

from provfair.core.text import printable
from provfair.evaluation.evaluation import Evaluation
from provfair.explanations.explain import Explanation
from provfair.files.atomic import atomic_write
from provfair.report import document_of, report_html
from provfair.report.document import Document
from provfair.report.evaluation import brief_document
from provfair.report.method import Provenance
from provfair.sweeps.result import Sweep

Shown = Evaluation | Explanation | Sweep

_SECTIONS_SHOWN, _PARAGRAPHS_SHOWN = 2, 3


def save_report(result: Shown, path: str | os.PathLike[str]) -> None:
    page = report_html(result, Provenance(""))
    with atomic_write(path) as file:
        file.write(page.encode(errors="backslashreplace"))


def brief_text(result: Shown) -> str:
    return f"<{type(result).__name__}: {printable(' '.join(_brief(result).verdict[:_PARAGRAPHS_SHOWN]))}>"


def brief_html(result: Shown) -> str:
    return _brief(result).html("cell.html")


def _brief(result: Shown) -> Document:
    if isinstance(result, Evaluation):
        return brief_document(result)
    document = document_of(result, Provenance(""))
    return replace(document, sections=document.sections[:_SECTIONS_SHOWN])
