"""BPR's inner loops. Importing this module imports Numba.

A batch is n observed pairs (u, i), each with the same number of unobserved items j. Over its triplets,

    accuracy = mean of −log σ(p_u·q_i − p_u·q_j) + weight_decay / 2 · (‖p_u‖² + ‖q_i‖² + ‖q_j‖²)
    share_a  = Σ S_i(a) · softplus(p_u·q_i) / Σ softplus(p_u·q_i), over the pairs with labelled items
    loss     = (1 − λ) · accuracy + λ · Σ_a min(share_a − aim_a, 0)²

which is Boratto's Eq. 8 to 10. With several attributes, a runs over the groups of all, and each has its own
labelled items. Gradients are of the loss times the number of triplets, so that a short batch weighs less;
Adam does not mind the scale.
"""

from typing import NamedTuple

import numpy as np

from provfair.backbones.simd import add_scaled, dot, inner_loop
from provfair.data.arrays import Floats, Ints

_BETA_2, _EPSILON = np.float32(0.999), np.float32(1e-12)
# Knuth's linear congruential generator, of which only the high half is used.
_MULTIPLIER, _INCREMENT = np.uint64(6364136223846793005), np.uint64(1442695040888963407)
_ONE = np.float32(1)
_SPARE_DRAWS = 16
_LOW_BITS, _NONE = 2**31 - 1, -(2**63)
NO_SLOT = -1


class Weights(NamedTuple):
    """One row for each user or item. A row of `moments` is Adam's first moment, then, in its last three
    cells, one second moment for the whole row and the two bias corrections."""

    factors: Floats
    moments: Floats


class Hyperparameters(NamedTuple):
    n_factors: int
    hardest_of: int
    learning_rate: np.float32
    momentum: np.float32
    weight_decay: np.float32
    lambda_: np.float32


class Regularizer(NamedTuple):
    """S_i(a) as a sparse matrix of items × groups, the share that each group is lifted towards, and its
    attribute's number."""

    offsets: Ints
    groups: Ints
    parts: Floats
    aim: Floats
    attribute_of: Ints


class PairBlock(NamedTuple):
    """Observed pairs, each user's together. Items are *places* in `members`, which unobserved ones come from.

    `seen_by` has, for each place, the latest user known to have seen it. `random` is the generator's state.
    """

    users: Ints
    places: Ints
    members: Ints
    seen_by: Ints
    random: Ints


class Batch(NamedTuple):
    """Buffers for one batch. A row is a pair: its observed item in column 0, then its unobserved ones.

    `score_gradients` are the loss's derivatives by `scores`. An item in the batch has a *slot* in
    `gradients`, `uses` and `place_of_slot`.
    """

    places: Ints
    scores: Floats
    score_gradients: Floats
    slot_of_place: Ints
    place_of_slot: Ints
    uses: Floats
    gradients: Floats
    user_gradient: Floats
    by_group: Floats
    attribute_totals: Floats
    attribute_slopes: Floats


@inner_loop
def train_pairs(
    block: PairBlock,
    start: int,
    stop: int,
    users: Weights,
    items: Weights,
    batch: Batch,
    settings: Hyperparameters,
    regularizer: Regularizer,
) -> float:
    """Take an Adam step for each batch of these pairs of a block. Returns the sum of −log σ(margin)."""
    loss = 0.0
    for first in range(start, stop, len(batch.places)):
        size = min(len(batch.places), stop - first)
        draw(block, first, size, users.factors, items.factors, batch, settings.hardest_of)
        loss += differentiate(block, size, batch, settings.lambda_, regularizer)
        row = n_slots = 0
        while row < size:
            user = block.users[first + row]
            row, n_slots = accumulate(block, first, size, row, n_slots, users, items, batch, settings)
            _adam(users, user, batch.user_gradient, 0, settings)
        for slot in range(n_slots):
            place = batch.place_of_slot[slot]
            add_scaled(batch.gradients, slot, batch.uses[slot], items.factors, block.members[place])
            _adam(items, block.members[place], batch.gradients, slot, settings)
            batch.slot_of_place[place] = NO_SLOT
            batch.uses[slot] = 0
    return loss


@inner_loop
def draw(
    block: PairBlock, first: int, size: int, users: Floats, items: Floats, batch: Batch, hardest_of: int
) -> None:
    """Fill the batch's `places` and `scores`. An unobserved item is the best scored of `hardest_of` draws.

    Where all draws hit seen items, the observed item is used: that triplet has no gradient but its decay.
    """
    state = block.random[0]
    n_members = np.uint64(len(block.members))
    for row in range(size):
        pair = first + row
        user, observed = block.users[pair], block.places[pair]
        if pair == 0 or block.users[pair - 1] != user:
            while pair < len(block.users) and block.users[pair] == user:
                block.seen_by[block.places[pair]] = user
                pair += 1
        batch.places[row, 0] = observed
        batch.scores[row, 0] = dot(users, user, items, block.members[observed])
        for column in range(1, batch.places.shape[1]):
            hardest, wanted, spare = np.int64(_NONE) | observed, hardest_of, hardest_of + _SPARE_DRAWS
            while wanted and spare:
                state = state * _MULTIPLIER + _INCREMENT
                place = (state >> np.uint64(32)) * n_members >> np.uint64(32)
                if block.seen_by[place] == user:
                    spare -= 1
                    continue
                wanted -= 1
                # Score and place are compared as one integer: a branch here is mispredicted half the time.
                bits = np.float32(dot(users, user, items, np.uint32(block.members[place]))).view(np.int32)
                hardest = max(hardest, _flip_negative(np.int64(bits)) << 32 | np.int64(place))
            score = np.int32(_flip_negative(hardest >> 32)).view(np.float32)
            batch.places[row, column] = hardest & _LOW_BITS
            batch.scores[row, column] = score if wanted < hardest_of else batch.scores[row, 0]
    block.random[0] = state


@inner_loop
def _flip_negative(bits: np.int64) -> np.int64:
    """Turns a float32's bits into an integer of the same order, and back."""
    return bits ^ (bits >> 31 & _LOW_BITS)


@inner_loop
def differentiate(
    block: PairBlock, size: int, batch: Batch, lambda_: np.float32, regularizer: Regularizer
) -> float:
    """Fill the batch's `score_gradients`. Returns its sum of −log σ(margin)."""
    loss, product = 0.0, 1.0
    for row in range(size):
        total = np.float32(0)
        for column in range(1, batch.places.shape[1]):
            margin = batch.scores[row, 0] - batch.scores[row, column]
            odds = np.exp(-abs(margin))
            weight = (_ONE - lambda_) * (odds if margin > 0 else _ONE) / (_ONE + odds)
            batch.score_gradients[row, column] = weight
            total += weight
            # The log of a running product saves a logarithm per triplet.
            loss += max(-margin, 0)
            product *= 1.0 + odds
            if product > 1e300:
                loss, product = loss + np.log(product), 1.0
        batch.score_gradients[row, 0] = -total
    if lambda_ > 0:
        weight = lambda_ * size * (batch.places.shape[1] - 1)
        _regularize(block, size, batch, weight, regularizer)
    return float(loss + np.log(product))


@inner_loop
def _regularize(block: PairBlock, size: int, batch: Batch, weight: float, regularizer: Regularizer) -> None:
    """Add the gradient of `weight` times Eq. 10. Softplus's slopes take the place of the observed scores."""
    offsets, groups, parts, aim, attribute_of = regularizer
    by_group, totals, mean_slopes = batch.by_group, batch.attribute_totals, batch.attribute_slopes
    for group in range(len(aim)):
        by_group[group] = totals[group] = mean_slopes[group] = 0
    for row in range(size):
        item, score = block.members[batch.places[row, 0]], batch.scores[row, 0]
        odds = np.exp(-abs(score))
        relevance = max(score, 0) + np.log(_ONE + odds)
        batch.scores[row, 0] = (_ONE if score > 0 else odds) / (_ONE + odds)
        for cell in range(offsets[item], offsets[item + 1]):
            by_group[groups[cell]] += parts[cell] * relevance
            totals[attribute_of[groups[cell]]] += parts[cell] * relevance

    for group in range(len(aim)):
        total = totals[attribute_of[group]]
        if total > 0:
            share = by_group[group] / total
            shortfall = min(share - aim[group], 0.0)
            by_group[group] = 2 * weight * shortfall / total
            mean_slopes[attribute_of[group]] += by_group[group] * share
    for group in range(len(aim)):
        by_group[group] -= mean_slopes[attribute_of[group]]
    for row in range(size):
        item, slope = block.members[batch.places[row, 0]], 0.0
        for cell in range(offsets[item], offsets[item + 1]):
            slope += parts[cell] * by_group[groups[cell]]
        batch.score_gradients[row, 0] += slope * batch.scores[row, 0]


@inner_loop
def accumulate(
    block: PairBlock,
    first: int,
    size: int,
    row: int,
    n_slots: int,
    users: Weights,
    items: Weights,
    batch: Batch,
    settings: Hyperparameters,
) -> tuple[int, int]:
    """Add up the gradients of one user's rows, from `row` on. Returns the next row, and the slots in use."""
    user, negatives = block.users[first + row], batch.places.shape[1] - 1
    decay = (_ONE - settings.lambda_) * settings.weight_decay
    pair_decay = decay * np.float32(negatives)
    user_decay = np.float32(0)
    while row < size and block.users[first + row] == user:
        for column in range(negatives + 1):
            place = np.uint32(batch.places[row, column])
            slot = batch.slot_of_place[place]
            fresh = slot == NO_SLOT
            slot = np.uint32(n_slots if fresh else slot)
            n_slots += fresh
            batch.slot_of_place[place], batch.place_of_slot[slot] = slot, place
            batch.uses[slot] += decay if column else pair_decay
            gradient = batch.score_gradients[row, column]
            add_scaled(batch.gradients, slot, gradient, users.factors, user)
            add_scaled(batch.user_gradient, 0, gradient, items.factors, block.members[place])
        user_decay += pair_decay
        row += 1
    add_scaled(batch.user_gradient, 0, user_decay, users.factors, user)
    return row, n_slots


@inner_loop
def _adam(weights: Weights, row: int, gradients: Floats, slot: int, settings: Hyperparameters) -> None:
    """Take an Adam step for one row, and zero its gradient."""
    factors, moments = weights
    beta_1 = settings.momentum
    square = dot(gradients, slot, gradients, slot) / np.float32(settings.n_factors)
    second = moments[row, -3] = _BETA_2 * moments[row, -3] + (_ONE - _BETA_2) * square
    first_mass = moments[row, -2] = beta_1 * moments[row, -2] + (_ONE - beta_1)
    second_mass = moments[row, -1] = _BETA_2 * moments[row, -1] + (_ONE - _BETA_2)
    step = settings.learning_rate / (first_mass * (np.sqrt(second / second_mass) + _EPSILON))
    for column in range(factors.shape[1]):
        moment = beta_1 * moments[row, column] + (_ONE - beta_1) * gradients[slot, column]
        moments[row, column] = moment
        factors[row, column] -= step * moment
        gradients[slot, column] = 0


@inner_loop
def split_by_item_shard(
    users: Ints, offsets: Ints, items: Ints, shard_of: Ints, place_of: Ints, ends: Ints, pairs: Ints
) -> None:
    """Sort these users' pairs by their item's shard, into the two rows of `pairs`, and fill in `ends`."""
    for user in users:
        for cell in range(offsets[user], offsets[user + 1]):
            ends[shard_of[items[cell]]] += 1
    start = 0
    for shard in range(len(ends)):
        ends[shard], start = start, start + ends[shard]
    for user in users:
        for cell in range(offsets[user], offsets[user + 1]):
            shard = shard_of[items[cell]]
            pairs[0, ends[shard]], pairs[1, ends[shard]] = user, place_of[items[cell]]
            ends[shard] += 1
