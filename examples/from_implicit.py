"""Candidates from implicit: python from_implicit.py train.csv scores.csv"""

import sys

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

train = pd.read_csv(sys.argv[1], dtype=str)
(user_numbers, users), (item_numbers, items) = train["user"].factorize(), train["item"].factorize()
seen = csr_matrix((np.ones(len(train)), (user_numbers, item_numbers)))
model = AlternatingLeastSquares(factors=16, random_state=0)
model.fit(seen, show_progress=False)

# provfair knows implicit's padding by its score, as long as N is not larger than the catalog.
length = min(100, len(items))
best, scores = model.recommend(np.arange(len(users)), seen, N=length)
candidates = {"user": users.repeat(length), "item": items[best.ravel()], "score": scores.ravel()}
pd.DataFrame(candidates).to_csv(sys.argv[2], index=False)
