"""The gate's options, which `evaluate` and `sweep` share."""

from collections.abc import Sequence
from typing import Annotated

from provfair.core.options import Option

_GATE = "Gate"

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
