"""Train on pictures that are made as they are needed."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from kneekit.models import keras
from kneekit.models.acceleration import accelerated, adam

BATCH = 32
Example = Callable[[int, np.random.Generator], tuple[np.ndarray, np.ndarray]]


def fit(
    model: keras.Model, example: Example, loss: Any, steps: int, rate: Any, decay: float, seed: int
) -> None:
    """`example` makes the picture and the target that have this number."""

    def batch(step: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([seed, step])
        images, targets = zip(*(example(step * BATCH + at, rng) for at in range(BATCH)), strict=True)
        return np.stack(images)[..., None], np.stack(targets)

    with accelerated(model) as fast, ThreadPoolExecutor(1) as maker:
        fast.compile(adam(rate, decay), loss)
        coming = maker.submit(batch, 0)
        for step in range(1, steps + 1):
            ready, coming = coming.result(), maker.submit(batch, step)
            mean_loss = fast.train_on_batch(*ready)
            if step % 100 == 0:
                print(f"step {step} of {steps}: loss {mean_loss:.4f}", flush=True)
                fast.reset_metrics()


def one_cycle(rate: float, steps: int, end: float = 0) -> Any:
    warm_up = steps // 10
    return keras.optimizers.schedules.CosineDecay(
        rate / 25, steps - warm_up, alpha=end, warmup_target=rate, warmup_steps=warm_up
    )
