"""Statistics by group, from training triplets to exposure (Boratto et al. 2021, section 5.2.3)."""

from typing import Any, TypeAlias

import numpy as np

from provfair.data.arrays import Floats
from provfair.data.groups import POPULARITY, Groups
from provfair.data.run import Run
from provfair.metrics.exposure import exposure_units, relevance_units, visibility_units

Column: TypeAlias = list[Any]
"""One value, or one summary, for each group."""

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
    if not _has_labelled_providers(run, groups):
        notes.append(
            "Popularity groups items, not providers, so there are no figures per provider."
            if groups.by == POPULARITY
            else "Figures per provider need a provider table that gives each provider a label."
        )
    columns = _training_columns(run, groups, notes) | _list_columns(run, groups, k, notes)
    by_group = {
        name: {key: columns[key][group] if key in columns else None for key in _STATISTICS}
        for group, name in enumerate(groups.names)
    }
    return {"groups": by_group, "notes": notes}


def _training_columns(run: Run, groups: Groups, notes: list[str]) -> dict[str, Column]:
    if not len(run.train):
        notes.append("Triplets and margins need training interactions.")
        return {}
    from provfair.backbones.bpr.triplets import draw_triplets

    scoring = run.settings.scoring
    if scoring and scoring.backbone == "bpr":
        triplets = draw_triplets(run, scoring.negatives, scoring.hardest_of, scoring.seed)
        notes.append("Triplets are one epoch's, drawn with the trained model as training draws them.")
    else:
        triplets = draw_triplets(run, negatives=1, hardest_of=1, seed=0)
        notes.append("Triplets pair each interaction with one unobserved item, drawn at random.")

    columns = {
        "triplets_as_observed": np.rint(triplets.observed @ groups.parts).astype(int).tolist(),
        "triplets_as_unobserved": np.rint(triplets.unobserved @ groups.parts).astype(int).tolist(),
        "triplets_per_provider": _per_provider(run, groups, triplets.observed.astype(np.float64)),
    }
    if run.factors is None:
        notes.append("Margins need a trained model that has factors.")
        return columns
    members = (groups.part(group) > 0 for group in range(len(groups)))
    return columns | {"margins": [_summary(triplets.margins[of[triplets.margin_items]]) for of in members]}


def _list_columns(run: Run, groups: Groups, k: int, notes: list[str]) -> dict[str, Column]:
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
    return {
        f"{name}_per_provider": _per_provider(run, groups, total / (total.sum() or 1))
        for name, total in totals.items()
    }


def _has_labelled_providers(run: Run, groups: Groups) -> bool:
    providers = run.catalog.providers
    return groups.by != POPULARITY and providers is not None and bool((providers.group >= 0).any())


def _per_provider(run: Run, groups: Groups, item_weights: Floats) -> Column:
    providers = run.catalog.providers
    if providers is None or not _has_labelled_providers(run, groups):
        return [None] * len(groups)
    totals = providers.totals(item_weights)
    return [_summary(totals[providers.group == group]) for group in range(len(groups))]


def _summary(values: Floats) -> dict[str, float] | None:
    if not len(values):
        return None
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
    mean = float(values.mean(dtype=np.float64))
    return {"mean": mean, "lower_quartile": lower, "median": median, "upper_quartile": upper}
