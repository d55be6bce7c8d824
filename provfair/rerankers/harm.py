"""Whether a re-ranking left an under-served group clearly worse off."""

import numpy as np

from provfair.core.text import first_few, quoted
from provfair.data.groups import Groups
from provfair.data.target import Target
from provfair.rerankers.effect import Effect

_CLEAR_LOSS = 0.1
_GROUPS_NAMED = 8


def harm_done(effect: Effect, groups: Groups, target: Target, k: int) -> str | None:
    """A phrase that names the groups that lost too much exposure, or None if no group did.

    A group is due its earlier exposure, or its target if that is lower. It may lose a tenth of that, or √n
    of its n slots if that is more, since a few slots come and go by chance.
    """
    if not groups:
        return None
    before, after = effect.before.shares, effect.after.shares
    slots = k * float(effect.before.exposure.sum())
    due = slots * np.minimum(before, target.shares)
    harmed = due - slots * after > np.maximum(_CLEAR_LOSS * due, np.sqrt(due))
    # The largest group is exempt while it is above its target: every method takes exposure from it.
    harmed &= (before < before.max()) | (before <= target.shares)
    changes = [
        f"{quoted(groups.names[g])} from {before[g]:.4f} to {after[g]:.4f}, against a target of "
        f"{target.shares[g]:.4f}"
        for g in np.argsort(after - before, kind="stable").tolist()
        if harmed[g]
    ]
    return f"lowers the exposure of {first_few(changes, _GROUPS_NAMED)}" if changes else None
