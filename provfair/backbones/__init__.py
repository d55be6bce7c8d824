"""The registry of models that score items for users. Each has one module and one entry here."""

from provfair.backbones.base import Backbone
from provfair.backbones.bpr import BPR
from provfair.backbones.factorization import PF, SVD, WMF, Embeddings, LightFM
from provfair.backbones.monitor import Popular
from provfair.backbones.neural import VAECF, NeuMF
from provfair.core.options import Registry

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
