"""The options that the backbones from other libraries share."""

from typing import Annotated

from provfair.core.limits import MAX_BATCH_SIZE, MAX_FACTORS
from provfair.core.options import Option

Size = Annotated[int, Option("Numbers for each user and item.", low=1, high=MAX_FACTORS)]
Epochs = Annotated[int, Option("Most passes over the training pairs.", low=1, high=100_000)]
Patience = Annotated[int, Option("Stop after this many epochs without a better validation NDCG.", low=1)]
LearningRate = Annotated[float, Option("Step size of the optimizer.", above=0, high=100)]
WeightDecay = Annotated[float, Option("Weight of the penalty on large parameters.", low=0)]
BatchSize = Annotated[int, Option("Examples in one step of the optimizer.", low=1, high=MAX_BATCH_SIZE)]
