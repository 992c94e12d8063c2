"""Tuning a scikit-learn network on handwritten digits, with and without stopping hopeless runs early."""

import time

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from nextbest import Integer, Minimize, Real, Study

SPACE = {
    "learning_rate_init": Real(1e-5, 1, log=True),
    "alpha": Real(1e-6, 10, log=True),
    "batch_size": Integer(32, 512, log=True),
    "hidden_layer_sizes": Integer(8, 256, log=True),
}
IMAGES, DIGITS = load_digits(return_X_y=True)
TRAIN, TEST, TRAIN_DIGITS, TEST_DIGITS = train_test_split(IMAGES / 16, DIGITS, random_state=0)


def main(trials=20, epochs=50, seed=0):
    def train(params):
        network = MLPClassifier(**params, random_state=0)
        for _ in range(epochs):
            network.partial_fit(TRAIN, TRAIN_DIGITS, classes=np.arange(10))
            yield log_loss(TEST_DIGITS, network.predict_proba(TEST))

    began = time.perf_counter()
    whole = Study(SPACE, Minimize("loss"), seed=seed).run(lambda params: list(train(params))[-1], trials)
    seconds = time.perf_counter() - began
    print(f"Whole runs: loss {whole.best.outcomes['loss']:.4f} in {seconds:.1f} s")

    began = time.perf_counter()
    stopping = Study(SPACE, Minimize("loss"), steps=epochs, cost="duration", seed=seed)
    stopping.run(train, time_budget=seconds / 3)
    seconds = time.perf_counter() - began
    print(f"With steps: loss {stopping.best.outcomes['loss']:.4f} in {seconds:.1f} s")
    return whole, stopping


if __name__ == "__main__":
    main()
