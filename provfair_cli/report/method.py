"""How exposure was measured, in words."""

from collections.abc import Mapping

from provfair.data.attention import Attention
from provfair.data.groups import Credit
from provfair_cli.render.page import Line

_TARGETS = {
    "policy": "the share that the policy aims at",
    "catalog": "its share of the catalog",
    "equal": "an equal share",
    "interactions": "its share of past interactions",
}
_CREDIT = {
    "item": "An item's exposure is split evenly among its labelled providers, and a group's share is its "
    "total over all lists, out of all groups' total.",
    "provider": "Every labelled provider of an item gets the item's whole exposure, and a group's share is "
    "the average of its shares in each list.",
}


def introduction(k: int, targets: Mapping[str, str]) -> str:
    """`targets` has the name of each attribute's target."""
    text = (
        "A provider is whoever makes or sells an item. Exposure is the attention that items can get from "
        f"their places in the top {k} of each list of recommendations."
    )
    words = {by: _TARGETS.get(name, "a share that was set by hand") for by, name in targets.items() if by}
    if len(distinct := set(words.values())) <= 1:
        return " ".join([text, *(f"Each group's target is {target}." for target in distinct)])
    return (
        f"{text} Each group's target is {', and '.join(f'{target} by {by}' for by, target in words.items())}."
    )


def method_lines(attention: Attention, credit: Credit, has_traffic: bool) -> list[Line]:
    traffic = " Each user's list counts once for each of their requests." if has_traffic else ""
    return [
        Line(f"{_attention(attention)} A short list hands out less than a full one.{traffic}"),
        Line(f"{_CREDIT[credit]} A gap is a share minus its target: 4% against 5% is 1 percentage point."),
    ]


def _attention(attention: Attention) -> str:
    if attention.kind == "log":
        return (
            "A higher place counts for more: the third counts half as much as the first, and the seventh a "
            "third as much."
        )
    if attention.kind == "uniform":
        return "Every place of a list gets the same exposure."
    if attention.kind == "geometric":
        return f"Each place gets {attention.numbers[0] * 100:g}% of the exposure of the place before it."
    return f"The places of a list get exposure in proportion to {attention.text.replace(',', ', ')}."
