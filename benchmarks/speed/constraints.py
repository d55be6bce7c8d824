"""The rows about `balance` under many constraints, and on tied scores."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import provfair
from benchmarks import datasets
from benchmarks.speed.lists import ITEMS, million_users
from benchmarks.speed.timing import Row, seconds
from provfair.data.arrays import Csr
from provfair.data.catalog import Providers
from provfair.data.groups import Groups
from provfair.data.run import Run


def many_constraints() -> Iterator[Row]:
    plain = million_users(50)[0]
    run, options = with_floors_to_meet(plain), {"provider_floor": "0.5x"}
    assert provfair.rerank(run, **options).stages[-1].facts["status"] == "met"
    ours = seconds(lambda: provfair.rerank(run, **options), 2)
    theirs = seconds(lambda: provfair.rerank(plain))
    work = "`balance`, a million users × 50, three attributes and 10,000 floors"
    yield Row(work, f"{ours:.1f} s", f"one attribute {theirs:.2f} s", ours / theirs)


def ties() -> Iterator[Row]:
    for work, tied, untied in tied_and_untied():
        ours, theirs = (seconds(lambda run=run: provfair.rerank(run)) for run in (tied, untied))
        yield Row(
            f"`balance` on tied scores, {work}", f"{ours:.2f} s", f"untied {theirs:.2f} s", ours / theirs
        )


def tied_and_untied() -> Iterator[tuple[str, Run, Run]]:
    countries = datasets.movielens_by("country")
    yield "MovieLens-1M's countries", provfair.train(countries, backbone="popular"), provfair.train(countries)
    run = provfair.synth(users=6000, items=5000)
    run = replace(run, catalog=run.catalog.with_attributes([_attribute("group", np.arange(5000) % 500)]))
    yield "500 groups", provfair.train(run, backbone="popular"), provfair.train(run, backbone="svd")
    run = million_users(50)[0]
    rounded = replace(run.candidates, scores=run.candidates.scores.round())
    yield "a million users × 50", replace(run, candidates=rounded), run


def with_floors_to_meet(run: Run) -> Run:
    """Two more attributes, and a provider for each item. Items differ in appeal, so that many floors bind."""
    random, candidates = np.random.default_rng(1), run.candidates
    labels = {"region": random.integers(6, size=ITEMS), "size": random.integers(3, size=ITEMS)}
    appeal = 0.5 * random.standard_normal(ITEMS) + 0.1 * labels["region"] + 0.2 * labels["size"]
    items = candidates.items.reshape(candidates.n_users, -1)
    scores = candidates.scores.reshape(items.shape) + appeal[items]
    order = np.argsort(-scores, axis=1)
    items, scores = (np.take_along_axis(array, order, axis=1).ravel() for array in (items, scores))
    providers = Providers([f"p{item}" for item in range(ITEMS)], Csr.one_hot(np.arange(ITEMS), ITEMS))
    attributes = [replace(run.catalog.groups, of_providers=None), *map(_attribute, labels, labels.values())]
    catalog = replace(run.catalog, providers=providers).with_attributes(attributes)
    return replace(run, catalog=catalog, candidates=replace(candidates, items=items, scores=scores))


def _attribute(name: str, labels: np.ndarray) -> Groups:
    names = tuple(f"{name} {number:03}" for number in range(labels.max() + 1))
    return Groups(name, names, Csr.one_hot(labels, len(names)), len(labels))
