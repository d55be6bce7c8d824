"""The re-rankers: one file and one line here for each."""

from provfair.core.options import Registry
from provfair.rerankers.balance import Balance
from provfair.rerankers.base import Reranker
from provfair.rerankers.det_const_sort import DetConstSort
from provfair.rerankers.fa_ir import FaIr
from provfair.rerankers.fair_rec import FairRec
from provfair.rerankers.far import Far, Pfar
from provfair.rerankers.ilp import Ilp
from provfair.rerankers.p_mmf import PMmf

RERANKERS: Registry[Reranker] = Registry(
    "method",
    {
        "balance": Balance,
        "ilp": Ilp,
        "far": Far,
        "pfar": Pfar,
        "fa-ir": FaIr,
        "fair-rec": FairRec,
        "det-const-sort": DetConstSort,
        "p-mmf": PMmf,
    },
)
