"""What an empty field of a form stands for."""

import re

from provfair.api.common import DEFAULT_K, list_length
from provfair.core.errors import ProvfairError
from provfair.core.options import Parameter, each
from provfair.data.attention import Attention
from provfair.pipeline.shell import value_text
from provfair_cli.tui.state.pipeline import Pipeline

_DETECTED = ("by", "column", "layout", "sheet", "encoding", "separator", "decimal", "dates")
_UNSTATED = dict.fromkeys(_DETECTED, "detected") | {
    "k": str(DEFAULT_K),
    "attention": Attention.of(None).text,
    "traffic": "none",
    "credit": "item",
    "group": "all groups",
    "rank_gaps": "ask if it matters",
    "threads": "automatic",
}
_STATED = re.compile(r"By default (.+)\.$")


def declared_default(parameter: Parameter) -> str:
    """The default as far as it is known without data."""
    if parameter.default not in (None, ()):
        return value_text(parameter.default)
    stated = _STATED.search(parameter.option.help)
    return _UNSTATED.get(parameter.name) or (stated[1] if stated else "none")


def resolved_defaults(pipeline: Pipeline, stage: str) -> dict[str, str]:
    """The defaults that depend on the data: those that the stage chose when it ran, and those it inherits."""
    plan, results = pipeline.plan, pipeline.cache.results
    defaults = {"by": "; ".join(each(plan["data"]["by"]))} if stage != "data" and "by" in plan["data"] else {}
    if pipeline.status(stage) == "done" and (record := pipeline.record(stage)):
        unset = (p.name for p in plan.all_fields(stage) if p.default is None and p.name not in plan[stage])
        defaults |= {
            name: _text(record.options[name]) for name in unset if record.options.get(name) is not None
        }
    source = "data" if stage == "data" else plan.before(stage).active[-1]
    if source not in results or pipeline.status(source) != "done":
        return defaults
    run = results[source].run
    defaults["k"] = str(
        list_length(None, run, plan[stage].get("attention") if pipeline.status(stage) == "done" else None)
    )
    defaults["attention"] = Attention.of(run.settings.attention).text
    if run.traffic is not None and (weighted := run.stage("traffic")):
        defaults["traffic"] = _text(weighted.options.get("traffic", "as in the run"))
    if excluded := run.stage("exclude"):
        defaults["exclude"] = _text(excluded.options.get("exclude", "as in the run"))
    try:
        attributes = run.attributes()
        if stage != "data" or "by" not in plan[stage]:
            defaults["by"] = "; ".join(groups.by for groups in attributes)
        if stage != "data":
            defaults["credit"] = attributes[0].credit
            targets = run.targets(run.attributes(plan[stage].get("by")))
            defaults["target"] = "; ".join(dict.fromkeys(target.name for target in targets))
    except ProvfairError:  # a table may have no groups, or none that give a target
        pass
    return defaults


def _text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else value_text(value)
