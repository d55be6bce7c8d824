"""Candidates from LightFM: python from_lightfm.py train.csv scores.csv"""

import sys

import numpy as np
import pandas as pd
from lightfm import LightFM
from scipy.sparse import csr_matrix

train = pd.read_csv(sys.argv[1], dtype=str)
(user_numbers, users), (item_numbers, items) = train["user"].factorize(), train["item"].factorize()
seen = csr_matrix((np.ones(len(train)), (user_numbers, item_numbers)))
model = LightFM(loss="warp", random_state=0).fit(seen, epochs=20)

rows = []
for number, user in enumerate(users):
    scores = model.predict(number, np.arange(len(items)))
    scores[seen[number].indices] = -np.inf  # provfair reads -inf as padding
    rows += [(user, items[item], scores[item]) for item in np.argsort(-scores)[:100]]
pd.DataFrame(rows, columns=["user", "item", "score"]).to_csv(sys.argv[2], index=False)
