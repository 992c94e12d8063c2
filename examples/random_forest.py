"""A scikit-learn random forest as the model. The spread of its trees is the uncertainty."""

import math

from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestRegressor

from nextbest import Categorical, Integer, Minimize, Real, Study
from nextbest.plot import progress, slice_1d

SPACE = {
    "lr": Real(1e-5, 1e-1, log=True),
    "depth": Integer(2, 12),
    "optimizer": Categorical(["adam", "rmsprop", "sgd"]),
}


def loss(params):
    """A stand-in for training a network. Its least value is 0.2."""
    handicap = {"adam": 0, "rmsprop": 0.1, "sgd": 0.3}[params["optimizer"]]
    return 0.2 + 0.2 * (math.log10(params["lr"]) + 3) ** 2 + 0.02 * abs(params["depth"] - 8) + handicap


def main(budget=30, plot="random_forest.png"):
    forest = RandomForestRegressor(n_estimators=25, random_state=0)
    study = Study(SPACE, Minimize("loss"), model=forest, initial=10, seed=0).run(loss, budget)
    print(f"Best: {study.best.outcomes['loss']:.3f} with {study.best.params}")

    figure = Figure(figsize=(12, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    progress(study, ax=left)
    slice_1d(study, "lr", ax=right)
    figure.savefig(plot)
    return study


if __name__ == "__main__":
    main()
