"""The re-rankers: one file and one line here for each."""

from provfair.registry import Registry
from provfair.rerankers.base import Reranker

RERANKERS: Registry[Reranker] = Registry(
    "method",
    {},
)
