"""One self-contained HTML page about an evaluation, for a reader who is not an engineer."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from provfair import __version__
from provfair.evaluation.evaluation import Evaluation
from provfair.metrics.registry import METRICS
from provfair_cli.render import verdict
from provfair_cli.render.evaluation import interval_legend, metrics_table, notes_of
from provfair_cli.render.plain import printable
from provfair_cli.report import narrative
from provfair_cli.report.chart import GROUPS_CHARTED, exposure_chart
from provfair_cli.report.trend import slice_sections


def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("provfair_cli.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": verdict.percent, "printable": printable}
    return environment


def report_html(evaluation: Evaluation) -> str:
    results = evaluation.results
    return (
        templates()
        .get_template("report.html")
        .render(
            evaluation=evaluation,
            version=__version__,
            verdict=narrative.verdict_sentence(evaluation),
            target=narrative.target_in_words(evaluation),
            checks=verdict.checks_table(verdict.shown_checks(evaluation)) if evaluation.gate else None,
            slice_outcome=list(verdict.slice_outcome(evaluation)),
            logs=list(slice_sections(evaluation)),
            legend=interval_legend(results),
            attention=narrative.attention_in_words(evaluation),
            warnings=[*verdict.unprotected(evaluation), *verdict.reversals(evaluation)],
            attributes=evaluation.by_attribute(),
            chart_of=exposure_chart,
            groups_charted=GROUPS_CHARTED,
            shares_of=narrative.shares_table,
            costs=[narrative.cost_in_words(evaluation, result) for result in results[1:]],
            key_metrics=narrative.key_metrics_table(evaluation),
            providers=narrative.provider_tables(evaluation),
            all_metrics=metrics_table(results),
            glossary=[metric for name, metric in METRICS.items() if results[-1].metrics[name] is not None],
            notes=list(notes_of(results)),
            steps=narrative.steps(evaluation),
        )
    )
