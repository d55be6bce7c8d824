"""The gate's options, for the verbs that have one."""

from collections.abc import Sequence
from typing import Annotated

from provfair.core.errors import OptionError
from provfair.core.options import Option
from provfair.core.spelling import option
from provfair.data.run import Run
from provfair.evaluation.gate import Rule

_GATE = "Gate"

DEFAULT_MIN_LABELLED = 0.8

Group = Annotated[
    str | None, Option("Measure this group's gap, in place of the worst group's.", metavar="LABEL")
]
MaxDeltaE = Annotated[
    float | None,
    Option(
        "Fail when a group's share of exposure is further than this from its target.", low=0, section=_GATE
    ),
]
Require = Annotated[
    Sequence[str],
    Option("Fail unless a rule holds, such as 'ndcg>=0.98*baseline'.", metavar="RULE", section=_GATE),
]
MinLabelled = Annotated[
    float,
    Option("Refuse to judge disparity when less of the exposure is labelled.", low=0, high=1, section=_GATE),
]


def require_chosen_groups(rules: Sequence[Rule], run: Run, by: str | None) -> None:
    """Popularity is only a fallback, and a forgotten provider table must not pass for a fair result."""
    chosen = by or run.catalog.groups or run.settings.chose_groups
    for rule in rules:
        if rule.concerns_groups and not chosen:
            raise OptionError(
                f"The rule {rule.text} is about groups, and none were chosen. Give "
                f"{option('providers', 'FILE')}, or {option('by', 'popularity')} to gate on the short head "
                "and the tail."
            )
