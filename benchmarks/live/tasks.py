"""Small training tasks on scikit-learn's data. Each yields its validation loss and its size after a step.

The networks follow a schedule, and diverge at high rates. The trees overfit, so their curves turn upwards.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax, softmax
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeRegressor

STEPS = 40
TREES_A_STEP = 3

# By name: the mean loss of outputs against targets, and its gradient by each output.
LOSSES = {
    "squares": (lambda out, y: np.square(out - y).mean(), lambda out, y: out - y),
    "classes": (
        lambda out, y: -np.vecdot(log_softmax(out, axis=1), y).mean(),
        lambda out, y: softmax(out, axis=1) - y,
    ),
    "logistic": (lambda out, y: (np.logaddexp(0, out) - y * out).mean(), lambda out, y: expit(out) - y),
}


@cache
def data(name: str) -> list[np.ndarray]:
    """Inputs to train on and to validate with, and their targets."""
    if name == "friedman":
        x, y = datasets.make_friedman1(1000, noise=0.5, random_state=0)
    else:
        x, y = getattr(datasets, f"load_{name.replace('pixels', 'digits')}")(return_X_y=True)
    x = x / 16 if name in ("digits", "pixels") else scale(x)
    targets = {"digits": lambda: np.eye(10)[y], "pixels": lambda: x, "breast_cancer": lambda: y[:, None]}
    y = targets.get(name, lambda: scale(y)[:, None])()
    return train_test_split(*(each[:1200].astype("f") for each in (x, y)), test_size=0.4, random_state=0)


def network(name: str, loss: str, schedule: Callable[[float], float], p: dict) -> Iterator[dict]:
    """Two hidden layers. It is trained by Adam, or by gradient descent if the setting has a momentum."""
    (x, x_held, y, y_held), (measure, slope), rng = data(name), LOSSES[loss], np.random.default_rng(0)
    shapes = [*itertools.pairwise([x.shape[1], p["width"], p["width"], y.shape[1]])]
    ends = np.cumsum([(rows + 1) * columns for rows, columns in shapes])
    weights, gradient, velocity, square = np.zeros((4, ends[-1]), "f")
    layers, slopes = (
        [part.reshape(-1, shape[1]) for part, shape in zip(np.split(each, ends[:-1]), shapes, strict=True)]
        for each in (weights, gradient)
    )
    for layer in layers:
        layer[1:] = rng.normal(0, p.get("gain", 1) * len(layer) ** -0.5, layer[1:].shape)

    def forward(inputs: np.ndarray) -> list[np.ndarray]:
        values = [inputs]
        for layer in layers[:-1]:
            values.append(np.maximum(values[-1] @ layer[1:] + layer[0], 0))
        return [*values, values[-1] @ layers[-1][1:] + layers[-1][0]]

    for epoch in range(STEPS):
        rate = p["rate"] * float(schedule((epoch + 0.5) / STEPS))
        for rows in np.array_split(rng.permutation(len(x)), max(len(x) // p["batch"], 1)):
            *values, out = forward(x[rows] + p.get("jitter", 0) * rng.standard_normal(x[rows].shape, "f"))
            error = slope(out, y[rows]) / len(rows)
            for layer, into, value in zip(layers[::-1], slopes[::-1], values[::-1], strict=True):
                into[0], into[1:] = error.sum(axis=0), value.T @ error
                error = error @ layer[1:].T * (value > 0)
            velocity[:] = (1 - p.get("friction", 0.1)) * velocity + gradient + p["decay"] * weights
            if "friction" in p:
                weights -= rate * velocity
            else:
                square[:] = 0.99 * square + gradient**2 + 1e-12
                weights -= rate * velocity / np.sqrt(square)
        yield {"loss": float(measure(forward(x_held)[-1], y_held)), "size": float(len(weights))}


def boosted(name: str, loss: str, p: dict) -> Iterator[dict]:
    """Gradient boosting. Its size is the number of leaves so far."""
    (x, x_held, y, y_held), (measure, slope), rng = data(name), LOSSES[loss], np.random.RandomState(0)
    fitted, held, leaves = np.zeros(y.shape), np.zeros(y_held.shape), 0
    options = {"max_depth": p["depth"], "min_samples_leaf": p["leaf"], "max_features": p["features"]}
    for _ in range(STEPS):
        for _ in range(TREES_A_STEP):
            rows = rng.rand(len(x)) < p["rows"]
            tree = DecisionTreeRegressor(splitter="random", random_state=rng, **options)
            tree.fit(x[rows], slope(fitted, y)[rows], check_input=False)
            fitted -= p["rate"] * tree.predict(x, check_input=False)[:, None]
            held -= p["rate"] * tree.predict(x_held, check_input=False)[:, None]
            leaves += tree.get_n_leaves()
        yield {"loss": float(measure(held, y_held)), "size": float(leaves)}


@dataclass(frozen=True)
class Task:
    """`limit` is a size that many good settings exceed. `untrained` is about the loss of a constant."""

    train: Callable[[dict], Iterator[dict]]
    parameters: dict[str, Any]
    limit: float
    untrained: float


def scaled(low: float, high: float) -> dict[str, Any]:
    return {"low": low, "high": high, "log": True, "integer": isinstance(low, int)}


def cosine(share: float) -> float:
    return (1 + np.cos(np.pi * share)) / 2


def warm_up(share: float) -> float:
    return min(share / 0.15, (1 - share) / 0.85)


def two_drops(share: float) -> float:
    return 0.2 ** ((share > 0.5) + (share > 0.8))


NETWORK = {"width": scaled(8, 96), "batch": scaled(32, 256), "decay": scaled(1e-6, 0.1)}
DESCENT = NETWORK | {"rate": scaled(1e-3, 2.0), "friction": scaled(0.02, 1.0)}
TREES = {
    "rate": scaled(3e-3, 3.0),
    "depth": scaled(1, 10),
    "leaf": scaled(1, 60),
    "rows": {"low": 0.2, "high": 1.0},
    "features": {"low": 0.1, "high": 1.0},
}
TUNING = {
    "digits": Task(
        partial(network, "digits", "classes", cosine),
        DESCENT | {"jitter": {"low": 0.0, "high": 0.6}},
        2000,
        2.3,
    ),
    "diabetes": Task(partial(boosted, "diabetes", "squares"), TREES, 300, 1.0),
}
REPORTING = {
    "autoencoder": Task(
        partial(network, "pixels", "squares", two_drops),
        NETWORK | {"rate": scaled(1e-4, 0.3), "gain": scaled(0.1, 3.0)},
        5000,
        0.075,
    ),
    "friedman": Task(partial(network, "friedman", "squares", warm_up), DESCENT, 500, 1.0),
    "cancer": Task(partial(boosted, "breast_cancer", "logistic"), TREES, 400, 0.66),
}
TASKS = TUNING | REPORTING
