"""Statistics by group, from training triplets to exposure (Boratto et al. 2021, section 5.2.3).

Importing this module imports Numba.
"""

from typing import Any

import numpy as np

from provfair.backbones.bpr.kernel import draw
from provfair.backbones.bpr.shards import Shards
from provfair.backbones.bpr.trainer import aligned_zeros, empty_batch
from provfair.data.arrays import Floats, Ints
from provfair.data.groups import POPULARITY, Groups
from provfair.data.run import Factors, Run
from provfair.metrics.exposure import exposure_units, relevance_units, visibility_units

_MAX_MARGINS = 2**20
_TRIPLETS_AT_ONCE = 2**20
_STATISTICS = (
    "triplets_as_observed",
    "triplets_as_unobserved",
    "triplets_per_provider",
    "margins",
    "relevance_per_provider",
    "visibility_per_provider",
    "exposure_per_provider",
)


def diagnose(run: Run, groups: Groups, k: int) -> dict[str, Any]:
    """Each group's statistics as plain JSON. Where the run lacks an input, it is null with a note.

    An item's triplets are split among its groups, and its triplets and exposure among its providers. A
    provider's relevance, visibility and exposure are their share of the total over all lists.
    """
    notes: list[str] = []
    providers, labels = run.catalog.providers, run.catalog.provider_labels(groups)
    if labels is None:
        providers = None
        notes.append(
            "Popularity groups items, not providers, so there are no statistics per provider."
            if groups.by == POPULARITY
            else "Statistics per provider need a provider table that gives each provider a label."
        )
    columns, per_item = _triplet_statistics(run, groups, notes)
    per_item |= _list_shares(run, k, notes)
    if providers is not None:
        for name, weights in per_item.items():
            totals = providers.totals(weights)
            columns[f"{name}_per_provider"] = [_summary(totals[labels == g]) for g in range(len(groups))]
    by_group = {
        name: {key: columns[key][group] if key in columns else None for key in _STATISTICS}
        for group, name in enumerate(groups.names)
    }
    return {"groups": by_group, "notes": notes}


def _triplet_statistics(
    run: Run, groups: Groups, notes: list[str]
) -> tuple[dict[str, Any], dict[str, Floats]]:
    """The statistics that have a value for each group, and those that have one for each item."""
    if not len(run.train):
        notes.append("Triplets and margins need training interactions.")
        return {}, {}
    if (scoring := run.settings.scoring) and scoring.backbone == "bpr":
        negatives, hardest_of, seed = scoring.negatives, scoring.hardest_of, scoring.seed
        notes.append("Triplets are one epoch's, drawn with the trained model as training draws them.")
    else:
        negatives, hardest_of, seed = 1, 1, 0
        notes.append("Triplets pair each interaction with one unobserved item, drawn at random.")
    observed = (run.training_counts() + run.added.item_counts(len(run.catalog.items))) * negatives
    unobserved, items, margins = _draw_triplets(run, negatives, hardest_of, seed)
    columns = {
        "triplets_as_observed": np.rint(observed @ groups.parts).astype(int).tolist(),
        "triplets_as_unobserved": np.rint(unobserved @ groups.parts).astype(int).tolist(),
    }
    if run.factors is None:
        notes.append("Margins need a trained model that has factors.")
    else:
        columns["margins"] = [_summary(margins[(groups.part(g) > 0)[items]]) for g in range(len(groups))]
    return columns, {"triplets": observed.astype(np.float64)}


def _draw_triplets(run: Run, negatives: int, hardest_of: int, seed: int) -> tuple[Ints, Ints, Floats]:
    """How often each item is the unobserved one in an epoch, and an even sample's observed items and margins.

    A margin is the observed item's score less the unobserved one's. Without factors, every score is 0.
    """
    pairs = run.train + run.added
    model = run.factors or Factors(np.zeros((len(run.users), 1)), np.zeros((run.catalog.size, 1)))
    users, items = aligned_zeros(*model.users.shape), aligned_zeros(*model.items.shape)
    users[:, : model.users.shape[1]], items[:, : model.items.shape[1]] = model.users, model.items
    every = len(pairs) // _MAX_MARGINS + 1
    size = _TRIPLETS_AT_ONCE // negatives

    unobserved = np.zeros(len(run.catalog.items), np.int64)
    margin_items, margins = [], []
    for blocks in Shards(pairs.matrix((len(users), len(items)))).rounds(np.random.default_rng(seed), 1):
        for block in blocks:
            for first in range(0, len(block.users), size):
                batch = empty_batch(min(size, len(block.users) - first), negatives, 0, 0, 0)
                draw(block, first, len(batch.places), users, items, batch, hardest_of)
                found = batch.places[:, 1:] != batch.places[:, :1]
                drawn = batch.places[:, 1:][found]
                unobserved[block.members] += np.bincount(drawn, minlength=len(block.members))
                sample = np.flatnonzero(found[:, 0])[::every]
                margin_items.append(block.members[batch.places[sample, 0]])
                margins.append(batch.scores[sample, 0] - batch.scores[sample, 1])
    return unobserved, np.concatenate(margin_items), np.concatenate(margins)


def _list_shares(run: Run, k: int, notes: list[str]) -> dict[str, Floats]:
    """Each item's share of the visibility, exposure and relevance in the run's lists."""
    ranked = run.lists or run.candidates
    if ranked is None:
        notes.append("Relevance, visibility and exposure need lists: train the run first.")
        return {}
    lists = ranked.top(k)
    units = {"visibility": visibility_units(lists), "exposure": exposure_units(lists)}
    if lists.scores is not None and (lists.scores > 0).any():
        units["relevance"] = relevance_units(lists)
    else:
        notes.append("Relevance needs lists with scores above 0.")
    totals = {name: np.bincount(lists.items, unit, len(run.catalog.items)) for name, unit in units.items()}
    return {name: total / (total.sum() or 1) for name, total in totals.items()}


def _summary(values: Floats) -> dict[str, float] | None:
    if not len(values):
        return None
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
    mean = float(values.mean(dtype=np.float64))
    return {"mean": mean, "lower_quartile": lower, "median": median, "upper_quartile": upper}
