"""What the app calls an option: in its form, and wherever a message mentions it."""

import re
from functools import cache

from provfair.core.spelling import key_of
from provfair.pipeline.stages import STAGES, declared_options, methods_of

FLAG_LABELS = {"false": "no", "true": "yes"}

# Any other label is the option's name in words.
_LABELS = {
    "k": "List length k",
    "by": "Group by",
    "providers": "Provider table",
    "attributes": "Attribute table",
    "train": "Training table",
    "validation": "Validation table",
    "test": "Test table",
    "unknown": "Unknown labels",
    "merge": "Merge labels",
    "column": "Column roles",
    "slice": "Slice by",
    "over": "Period",
    "timezone": "Time zone",
    "baseline": "Baseline lists",
    "compare": "Compare by column",
    "dates": "Date order",
    "decimal": "Decimal mark",
    "min_rating": "Lowest rating",
    "min_user": "Min. per user",
    "min_item": "Min. per item",
    "ratios": "Split ratios",
    "group": "Only this group",
    "exclude": "Excluded items",
    "similarity": "Measure diversity",
    "max_delta_e": "Max. ΔE",
    "require": "Rules",
    "min_labelled": "Min. labelled share",
    "max_gini": "Max. provider Gini",
    "max_per_provider": "Max. per provider",
    "max_per": "Max. per value",
    "min_per_provider": "Min. per provider",
    "max_per_item": "Max. per item",
    "max_changes": "Max. changes",
    "keep_top": "Keep the top",
    "at_least": "Only lift groups",
    "cost": "Cost to minimize",
    "lambda_": "Lambda λ",
    "hardest_of": "Hard negatives",
    "init": "Initialization",
    "kl_weight": "KL weight",
    "p": "Proportion p",
}
_FLAG = re.compile(r"(?<![\w-])--([a-z][a-z-]*[a-z])(?![\w-])")


def label_of(name: str) -> str:
    """
    >>> label_of("learning_rate"), label_of("by")
    ('Learning rate', 'Group by')
    """
    return _LABELS.get(name) or key_of(name).replace("-", " ").capitalize()


def in_form(name: str, value: str = "") -> str:
    """An option as a form shows it.

    >>> in_form("min_rating"), in_form("best_effort", "True")
    ('“Lowest rating”', '“Best effort: yes”')
    """
    return f"“{label_of(name)}: {FLAG_LABELS.get(value.lower(), value)}”" if value else f"“{label_of(name)}”"


def without_flags(sentence: str) -> str:
    """A sentence that was written for the commands, with its options named as in the forms.

    >>> without_flags("Give --min-rating, not --loud.")
    'Give “Lowest rating”, not --loud.'
    """
    if "--" not in sentence:
        return sentence
    return _FLAG.sub(lambda flag: in_form(_names()[flag[1]]) if flag[1] in _names() else flag[0], sentence)


@cache
def _names() -> dict[str, str]:
    """Every option's name, by its key."""
    methods = ((stage, method) for stage in STAGES for method in methods_of(stage) or [None])
    return {p.key: p.name for stage, method in methods for p in declared_options(stage, method)}
