"""The options that a stage takes, which depend on its backbone or method."""

from collections.abc import Mapping
from typing import Any

import provfair
from provfair.backbones import BACKBONES
from provfair.core.options import Parameter, parameters
from provfair.core.registry import Registry
from provfair.rerankers import RERANKERS

METHODS: dict[str, Registry[Any]] = {"train": BACKBONES, "rerank": RERANKERS}
"""The stages that have methods to choose from."""


def declared_options(stage: str, method: str | None = None) -> tuple[Parameter, ...]:
    """A stage's own options, then those of its method."""
    own = parameters(getattr(provfair, stage))
    return own if method is None else (*own, *parameters(METHODS[stage][method]))


def method_of(stage: str, options: Mapping[str, Any]) -> str | None:
    """The backbone or re-ranker that a stage with these options uses."""
    if stage not in METHODS:
        return None
    picker = next(p for p in declared_options(stage) if p.name == METHODS[stage].option)
    return str(options.get(picker.name, picker.default))


def preset_of(stage: str, options: Mapping[str, Any]) -> Mapping[str, Any]:
    """The values that stand in for defaults because of a `--preset` among these options."""
    if stage != "train":
        return {}
    return BACKBONES[str(method_of(stage, options))].presets.get(options.get("preset", ""), {})
