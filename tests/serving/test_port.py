"""A frozen policy in plain Python, from docs/policy-format.md. It holds format 2 to its meaning."""

import json
from collections import Counter
from math import asinh, exp, log2, sinh, sqrt
from statistics import fmean

from provfair.serving import Policy
from tests.serving.policies import IDS, stream
from tests.serving.test_file import SAMPLE

FILE = json.loads(SAMPLE.read_text())
CATALOG, K = FILE["catalog"], FILE["k"]
WEIGHTS = [1 / log2(position + 2) for position in range(K)]
SLOT = sum(weight**2 for weight in WEIGHTS) / sum(WEIGHTS) ** 2
CEILING = asinh(max(20, 4 * FILE["scale"]["reach"]["value"]))
LISTED = [item for item, state in enumerate(CATALOG["states"]) if state == 0]
OFFERED = [item for item, state in enumerate(CATALOG["states"]) if state in (0, 2)]
ACTIVE = {provider for item in OFFERED for provider in CATALOG["links"][item]}


def clip(value, low, high):
    return min(max(value, low), high)


def share_boost(shares, item):
    (attribute,) = (entry for entry in CATALOG["attributes"] if entry["name"] == shares["attribute"])

    def parts(item):
        signature = attribute["signatures"][attribute["of_items"][item]]
        return Counter(
            {
                g: n / sum(signature["counts"])
                for g, n in zip(signature["groups"], signature["counts"], strict=True)
            }
        )

    sizes, boost = sum(map(parts, LISTED), Counter()), sinh(shares["guard"]["asinh_price"])
    for group, level in enumerate(shares["asinh_prices"]):
        bound = sizes[group] / sizes.total() + (
            shares["target"]["below" if level > 0 else "above"][group] or 0
        )
        boost += sinh(level) * (parts(item)[group] - bound)
    return boost if parts(item) else 0


def limit_boost(limit, item):
    on_items, sign = limit["kind"] == "item_cap", 1 if limit["kind"] == "provider_floor" else -1
    among = len(LISTED if on_items else ACTIVE)
    s = limit["amount"]["value"] / (among if limit["amount"]["is_multiple"] else 1)
    n = max(2_000 * s * (1 - s) / SLOT, 1)
    step = max(0.32 / sqrt(n), 1 / n) / SLOT
    members = [member for member in (OFFERED if on_items else ACTIVE) if limit["applies"][member]]

    def price(member):
        drift = sign * step * s * min(limit["clock"] - limit["updated"][member], limit["patience"][member])
        return sinh(clip(limit["asinh_prices"][member] + drift, 0, CEILING)) * (member in members)

    return sign * fmean([*map(price, [item] if on_items else CATALOG["links"][item])] or [0])


def gini_boost(gini, item):
    n = len(gini["sorted_exposure"])
    t = gini["sorted_total"] / (gini["sorted_total"] + 2 * SLOT * n)

    def price(provider):
        r = sum(
            (rung < gini["recent"][provider]) + (rung <= gini["recent"][provider])
            for rung in gini["sorted_exposure"]
        )
        by_rank = sinh(gini["asinh_price"]) * (1 + gini["high"] - r / n)
        return sinh(gini["guard"]["asinh_price"]) + t * by_rank + (1 - t) * gini["prior"][provider]

    return fmean([*map(price, CATALOG["links"][item])] or [0])


def served(scores, boosts):
    cost, rules = FILE["scale"]["cost"], FILE["rules"]
    order = sorted((item for item in OFFERED if item < len(scores)), key=lambda item: -scores[item])
    odds = {item: exp(cost["sharpness"] * scores[item]) for item in order}
    total, n = sum(odds.values()), int(cost["typical_n"])
    ideal = sum(1 / log2(rank + 2) for rank in range(n))
    values = {item: (1 - exp(-n * odds[item] / total)) / ideal + boosts[item] for item in order}
    chosen = []
    for item in sorted(order, key=lambda item: -values[item]):
        counts = Counter(provider for listed in (*chosen, item) for provider in CATALOG["links"][listed])
        changes = len({*chosen, item} - set(order[:K]))
        if max(counts.values(), default=0) <= rules["quotas"][0]["most"] and changes <= rules["max_changes"]:
            chosen.append(item)
    return chosen[:K]


def test_the_manuals_formulas_give_the_samples_lists():
    boosts = [
        FILE["scale"]["spread"]["value"]
        * (
            sum(share_boost(shares, item) for shares in FILE["shares"])
            + sum(limit_boost(limit, item) for limit in FILE["limits"])
            + gini_boost(FILE["gini"], item)
        )
        for item in range(len(IDS))
    ]
    policy = Policy.load(SAMPLE, adapt=False)
    requests = stream(100, seed=9).tolist()
    lists = [policy.choose(IDS, scores) for scores in requests]
    assert lists == [served(scores, boosts) for scores in requests]
    assert lists != [served(scores, [0] * len(IDS)) for scores in requests]
