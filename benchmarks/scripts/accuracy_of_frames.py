"""NDCG, precision and recall of lists in a frame, and the seconds that the call alone takes.

python accuracy_of_frames.py provfair|rectools pandas|polars
"""

import json
import sys
import time
from importlib import import_module

tool, library = sys.argv[1:]
lists, test, providers = (
    import_module(library).read_csv(f"{name}.csv") for name in ("lists", "test", "providers")
)

if tool == "rectools":
    from rectools.metrics import NDCG, Precision, Recall, calc_metrics

    lists.columns, test.columns = ["user_id", "item_id", "rank"], ["user_id", "item_id"]
    METRICS = {"ndcg": NDCG(10, divide_by_achievable=True), "precision": Precision(10), "recall": Recall(10)}

    def accuracy(lists, test):
        return calc_metrics(METRICS, lists, test)
else:
    import provfair

    def accuracy(lists, test):
        return provfair.evaluate(lists, test=test, providers=providers, by="gender").metrics


accuracy(lists.head(1000), test.head(500))  # the first 100 users, so that the call below imports nothing
start = time.perf_counter()
metrics = accuracy(lists, test)
seconds = time.perf_counter() - start
print(json.dumps({"seconds": seconds} | {name: metrics[name] for name in ("ndcg", "precision", "recall")}))
