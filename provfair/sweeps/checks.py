"""Refusing a sweep that cannot work, before any of it runs."""

from provfair.core.errors import OptionError
from provfair.core.options import take
from provfair.core.spelling import option
from provfair.evaluation.gate import Gate
from provfair.evaluation.systems import EvaluationContext
from provfair.rerankers import RERANKERS
from provfair.sweeps.grid import Grid


def check_settings(grid: Grid, context: EvaluationContext) -> None:
    """Check each stage's groups, target and re-ranker against the input."""
    run, groups = context.run, context.groups
    groups.minority(context.group)
    distinct = {repr(stage): stage for setting in grid.settings for stage in setting.plans[0].stages()}
    for stage in distinct.values():
        options = dict(stage.options)
        groups.minority(options.get("group"))
        target = run.target(groups, options["target"]) if options.get("target") else context.target
        if stage.name == "rerank":
            take(RERANKERS[options["method"]], options).check(run, groups, target, context.k)


def check_choice(grid: Grid, gate: Gate, on_validation: bool, regrouped: bool) -> None:
    """Refuse a choice that would need the test split, or a setting that no command could repeat."""
    models = [setting.plans[0].before("rerank") for setting in grid.settings]
    if regrouped and any(model.active for model in models):
        raise OptionError(
            f"{option('providers')} gives a run other groups for re-ranking only, and this sweep "
            "trains. Give it to `provfair prepare`."
        )
    if on_validation:
        return
    remedy = f"Sweep a run that has one: `provfair prepare` makes it, or takes it as {option('validation')}."
    if len({model.key() for model in models}) > 1:
        raise OptionError(f"Models are compared on a validation split, and there is none. {remedy}")
    for rule in gate.rules:
        if rule.needs_test:
            raise OptionError(
                f"The rule {rule.text} needs a validation split, since the test split must not choose a "
                f"setting. Leave it out to choose by score kept. {remedy}"
            )
