"""The models that score items for users: one file and one line here for each."""

from provfair.backbones.base import Backbone
from provfair.backbones.popular import Popular
from provfair.registry import Registry

BACKBONES: Registry[Backbone] = Registry(
    "backbone",
    {
        "popular": Popular,
    },
)
