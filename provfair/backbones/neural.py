"""The training loop of the PyTorch backbones.

Their networks are Cornac's. Cornac's own loops cannot be watched or cancelled, and drop repeated pairs.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from provfair.backbones.base import Task
from provfair.backbones.monitor import Monitor
from provfair.core.errors import DivergedError
from provfair.data.arrays import Ints


@contextmanager
def torch_settings(task: Task) -> Iterator[None]:
    """The task's seed and threads. Both are global in PyTorch, so the caller's are put back."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(task.threads or 1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(task.seed)
            yield
    finally:
        torch.set_num_threads(threads)


def run_epoch(
    examples: Ints,
    batch_size: int,
    loss_of: Callable[[Ints], Any],
    optimizers: Sequence[Any],
    monitor: Monitor,
) -> float:
    """One step for each batch of `examples`, in their order. Returns the mean loss."""
    losses = []
    for start in range(0, len(examples), batch_size):
        monitor.tick(start / len(examples))
        loss = loss_of(examples[start : start + batch_size])
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise DivergedError
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    return float(np.mean(losses))
