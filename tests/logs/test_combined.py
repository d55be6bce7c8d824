"""Attributes, attention, weights, exclusions, slices, a baseline and credit at once, against plain loops."""

from collections import Counter, defaultdict
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import jensenshannon

import provfair
from provfair.core import limits
from provfair.io import blocks
from provfair.io.tables import containers
from provfair.metrics import totals

K, ITEMS, EXCLUDED = 6, 40, [3, 4, 5]
_random = np.random.default_rng(0)
SELLERS = {item: _random.choice(15, _random.integers(1, 3), replace=False).tolist() for item in range(ITEMS)}
LABELS = {
    "gender": ["f", "m", "m", None, "m"] * 3,
    "region": ["asia"] * 4 + ["europe"] * 5 + ["africa"] * 5 + [None],
}
PROVIDERS = pl.DataFrame(
    [
        {"item": item, "seller": seller} | {by: labels[seller] for by, labels in LABELS.items()}
        for item, sellers in SELLERS.items()
        for seller in sellers
    ]
)


def requests(seed):
    """Lists of many lengths with gaps. Each seed has the same requests."""
    random = np.random.default_rng(seed)
    return [
        {
            "request_id": f"r{number}",
            "user_id": number % 37,
            "market": ("de", "fr", None)[number % 3],
            "date": date(2026, 3, 1) + timedelta(number % 4),
            "impressions": 1 + number % 5,
            "position": np.sort(random.choice(9, length, replace=False) + 1).tolist(),
            "item": random.choice(ITEMS, length, replace=False).tolist(),
        }
        for number, length in enumerate(random.integers(4, 9, 150))
    ]


def shown(request):
    return [
        (item, place) for item, place in zip(request["item"], request["position"], strict=True) if place <= K
    ]


def parts(item, by, credit="item"):
    labels = Counter(filter(None, (LABELS[by][seller] for seller in SELLERS[item])))
    return {label: n / (labels.total() if credit == "item" else 1) for label, n in labels.items()}


def received(request, by, credit):
    amounts = Counter()
    for item, place in shown(request):
        amounts.update({label: part * 0.7 ** (place - 1) for label, part in parts(item, by, credit).items()})
    return amounts


def normalized(amounts):
    return {label: amount / sum(amounts.values()) for label, amount in amounts.items()}


def exposure(log, by, credit):
    sums = Counter()
    for request in log:
        amounts = received(request, by, credit)
        amounts = normalized(amounts) if credit == "provider" else amounts
        sums.update({label: amount * request["impressions"] for label, amount in amounts.items()})
    return normalized(sums)


def rbo(one, other):
    depths = np.arange(1, max(len(one), len(other)) + 1)
    return np.average([len({*one[:d]} & {*other[:d]}) / d for d in depths], weights=0.85**depths)


@pytest.mark.parametrize("credit", ["item", "provider"])
@pytest.mark.parametrize("out_of_core", [False, True])
def test_everything_at_once(credit, out_of_core, monkeypatch, tmp_path):
    if out_of_core:
        monkeypatch.setattr(limits, "MAX_HELD_BYTES", 64)
        monkeypatch.setattr(containers, "CHUNK_ROWS", 170)
        monkeypatch.setattr(blocks, "BLOCK_ROWS", 100)
        monkeypatch.setattr(totals, "_SLOTS_PER_BLOCK", 200)
    log, earlier = requests(1), requests(2)
    for name, served in (("log", log), ("earlier", earlier)):
        rows = (
            pl.DataFrame(served).explode("item", "position").sample(fraction=1, shuffle=True, seed=len(name))
        )
        rows.write_parquet(tmp_path / f"{name}.parquet")
    result = provfair.evaluate(
        tmp_path / "log.parquet",
        baseline=tmp_path / "earlier.parquet",
        providers=PROVIDERS,
        by=list(LABELS),
        credit=credit,
        attention="geometric:0.7",
        k=K,
        exclude=EXCLUDED,
        slice="market",
        over="day",
    ).results[-1]

    assert len(result.slices) == 4 + 3 * 5
    for by in LABELS:
        targets = Counter()
        for item in set(SELLERS) - set(EXCLUDED):
            targets.update(parts(item, by))
        targets, attribute = normalized(targets), result.attributes[by]
        assert {label: group["target"] for label, group in attribute.groups.items()} == pytest.approx(targets)
        cells = [(attribute, log)] + [
            (
                cell.attributes[by],
                [r for r in log if cell.slice.items() <= r.items() and cell.period in (None, str(r["date"]))],
            )
            for cell in result.slices
        ]
        for measured, rows in cells:
            shares = exposure(rows, by, credit)
            gap = max(abs(shares[label] - target) for label, target in targets.items())
            assert (measured.lists, measured.metrics["delta_e"]) == (len(rows), pytest.approx(gap))
        lists = [(amounts, r["impressions"]) for r in log if (amounts := received(r, by, "item"))]
        awrf = [
            1 - jensenshannon([shares[g] for g in targets], [*targets.values()]) ** 2 for shares, _ in lists
        ]
        assert result.attributes[by].metrics["awrf"] == pytest.approx(
            np.average(awrf, weights=[weight for _, weight in lists])
        )

    of_sellers = defaultdict(float)
    for request in log:
        for item, place in shown(request):
            for seller in SELLERS[item]:
                of_sellers[seller] += request["impressions"] * 0.7 ** (place - 1) / len(SELLERS[item])
    amounts = np.array([of_sellers[s] for s in {s for i in set(SELLERS) - set(EXCLUDED) for s in SELLERS[i]}])
    gini = np.abs(amounts - amounts[:, None]).mean() / amounts.mean() / 2
    assert result.metrics["provider_gini"] == pytest.approx(gini)
    pairs = ([[item for item, _ in shown(r)] for r in pair] for pair in zip(log, earlier, strict=True))
    assert result.metrics["rbo"] == pytest.approx(np.mean([rbo(*pair) for pair in pairs]))
