"""Options that several backbones share."""

from typing import Annotated

from provfair.core.limits import MAX_BATCH_SIZE, MAX_FACTORS
from provfair.core.options import Option

Dimension = Annotated[int, Option("Embedding dimension.", low=1, high=MAX_FACTORS)]
Epochs = Annotated[int, Option("Maximum number of epochs.", low=1, high=100_000)]
Patience = Annotated[int, Option("Stop after this many epochs without a better validation NDCG.", low=1)]
LearningRate = Annotated[float, Option("Step size of the optimizer.", above=0, high=100)]
WeightDecay = Annotated[float, Option("Strength of L2 regularization.", low=0)]
BatchSize = Annotated[int, Option("Examples per optimizer step.", low=1, high=MAX_BATCH_SIZE)]
