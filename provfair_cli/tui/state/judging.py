"""The gate of a plan, on results that are already measured."""

from provfair.api.gating import DEFAULT_MIN_LABELLED
from provfair.evaluation.gate import Gate, Rule, apply_rules, parse_rules
from provfair.evaluation.result import Result
from provfair_cli.tui.state.plan import Plan


def rules_of(plan: Plan) -> list[Rule]:
    return parse_rules(plan["evaluate"].get("max_delta_e"), plan["evaluate"].get("require", ()))


def gate_on(plan: Plan, result: Result, baseline: Result | None) -> Gate | None:
    options, rules = plan["evaluate"], rules_of(plan)
    if not rules:
        return None
    least = options.get("min_labelled", DEFAULT_MIN_LABELLED)
    return apply_rules(rules, [result], baseline, group=options.get("group"), min_labelled=least)
