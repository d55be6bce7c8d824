"""Candidates from Cornac: python from_cornac.py train.csv scores.csv"""

import sys

import cornac
import numpy as np
import pandas as pd

train = pd.read_csv(sys.argv[1], dtype=str)
data = cornac.data.Dataset.from_uir([(user, item, 1.0) for user, item in train[["user", "item"]].to_numpy()])
model = cornac.models.BPR(k=16, learning_rate=0.05, seed=0).fit(data)

# Cornac numbers users and items by first appearance; `user_ids` and `item_ids` map back.
rows = []
for number, user in enumerate(data.user_ids):
    scores = model.score(number)
    scores[data.matrix[number].indices] = -np.inf  # provfair reads -inf as padding
    rows += [(user, data.item_ids[item], scores[item]) for item in np.argsort(-scores)[:100]]
pd.DataFrame(rows, columns=["user", "item", "score"]).to_csv(sys.argv[2], index=False)
