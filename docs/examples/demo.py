"""Trains one classifier in every framework, and fails unless all the runs agree to 1e-5."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import digits

TOLERANCE = 1e-5


def train_keras_on(backend):
    os.environ["KERAS_BACKEND"] = backend  # Keras reads it once, so each backend gets a process
    import train_keras

    return train_keras.train()


def main():
    # Here, or each process that is spawned for Keras would import both frameworks too.
    import train_jax
    import train_torch

    batchings = digits.ONE_BATCH, digits.MICRO_BATCHES
    runs = [loop.train(parts) for loop in (train_torch, train_jax) for parts in batchings]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        runs += pool.map(train_keras_on, ["tensorflow", "jax", "torch"])
    gaps = [abs(one[name] - other[name]) for one in runs for other in runs for name in one]
    print(f"Largest difference between two runs: {max(gaps):.1e}")
    if not all(gap <= TOLERANCE for gap in gaps) or not runs[0]["mcc"] > 0.9:
        raise SystemExit("The runs disagree, or the model did not learn.")


if __name__ == "__main__":
    main()
