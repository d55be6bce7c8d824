"""The registry of models that score items for users. Each has one module and one entry here."""

from provfair.backbones.base import Backbone
from provfair.backbones.bpr import BPR
from provfair.backbones.embeddings import Embeddings
from provfair.backbones.lightfm import LightFM
from provfair.backbones.neumf import NeuMF
from provfair.backbones.pf import PF
from provfair.backbones.popular import Popular
from provfair.backbones.svd import SVD
from provfair.backbones.vaecf import VAECF
from provfair.backbones.wmf import WMF
from provfair.core.registry import Registry

BACKBONES: Registry[Backbone] = Registry(
    "backbone",
    {
        "bpr": BPR,
        "svd": SVD,
        "lightfm": LightFM,
        "wmf": WMF,
        "pf": PF,
        "neumf": NeuMF,
        "vaecf": VAECF,
        "popular": Popular,
        "embeddings": Embeddings,
    },
)
