"""One self-contained HTML page about an evaluation, for a reader who is not an engineer."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from provfair import __version__
from provfair.evaluation.evaluation import Evaluation
from provfair.metrics.registry import METRICS
from provfair_cli.render import verdict
from provfair_cli.render.evaluation import metrics_sheet, notes_of
from provfair_cli.render.plain import printable
from provfair_cli.report import narrative as story
from provfair_cli.report.chart import GROUPS_CHARTED, exposure_chart


def report_html(evaluation: Evaluation) -> str:
    templates = Environment(
        loader=PackageLoader("provfair_cli.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": verdict.percent, "printable": printable}
    results = evaluation.results
    return templates.get_template("report.html").render(
        evaluation=evaluation,
        version=__version__,
        verdict=story.verdict_sentence(evaluation),
        target=story.target_in_words(evaluation),
        checks=verdict.checks_sheet(evaluation.gate.checks) if evaluation.gate else None,
        unprotected=list(verdict.unprotected(evaluation)),
        charts={width: exposure_chart(evaluation, width) for width in ("wide", "narrow")},
        groups_charted=GROUPS_CHARTED,
        shares=story.shares_sheet(results),
        costs=[story.cost_in_words(evaluation, result) for result in results[1:]],
        key_figures=story.key_figures_sheet(evaluation),
        providers=story.provider_sheets(evaluation),
        all_figures=metrics_sheet(results),
        glossary=[metric for name, metric in METRICS.items() if results[-1].metrics[name] is not None],
        notes=list(notes_of(results)),
        steps=story.steps(evaluation),
    )
