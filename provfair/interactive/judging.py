"""The gate of a plan, on results that are already measured."""

from provfair.interactive.plan import Plan
from provfair.metrics.gate import Gate, Rule, apply_rules, parse_rules
from provfair.metrics.result import Result
from provfair.verbs.gating import DEFAULT_MIN_LABELLED


def rules_of(plan: Plan) -> list[Rule]:
    return parse_rules(plan["evaluate"].get("max_delta_e"), plan["evaluate"].get("require", ()))


def gate_on(plan: Plan, result: Result, baseline: Result | None) -> Gate | None:
    options, rules = plan["evaluate"], rules_of(plan)
    if not rules:
        return None
    least = options.get("min_labelled", DEFAULT_MIN_LABELLED)
    return apply_rules(rules, [result], baseline, group=options.get("group"), min_labelled=least)
