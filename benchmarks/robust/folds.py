"""Tuning live, with five folds as the cases, beside Optuna's GPSampler with all five folds in each trial.

The figure is the cross-validated loss of the setting that a user would take, after so many fits.
"""

import argparse
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.real.searchers import Optuna, space_of
from benchmarks.real.tables import table
from nextbest import Categorical, Minimize, Study

FOLDS, MARKS = 5, (25, 50, 75, 100, 150)


def scale(low: float, high: float, **keys: bool) -> dict[str, Any]:
    return {"low": low, "high": high, "log": True, **keys}


# By data set: the model, its parameters, and the score.
TASKS = {
    "digits": (SVC, {"C": scale(1e-2, 1e3), "gamma": scale(1e-5, 1)}, "accuracy"),
    "diabetes": (
        partial(HistGradientBoostingRegressor, max_iter=40, max_bins=32, random_state=0),
        {
            "learning_rate": scale(0.01, 1),
            "max_leaf_nodes": scale(2, 32, integer=True),
            "min_samples_leaf": scale(2, 100, integer=True),
            "max_features": {"low": 0.1, "high": 1.0},
        },
        "neg_root_mean_squared_error",
    ),
    "breast_cancer": (
        partial(MLPClassifier, max_iter=30, random_state=0),
        {
            "hidden_layer_sizes": scale(2, 64, integer=True),
            "alpha": scale(1e-5, 10),
            "learning_rate_init": scale(1e-4, 1),
            "batch_size": scale(32, 256, integer=True),
        },
        "neg_log_loss",
    ),
}


class Task:
    def __init__(self, name: str, seed: int) -> None:
        self.model, self.parameters, scoring = TASKS[name]
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        self.x, self.y, self.scorer = x[:800], y[:800], get_scorer(scoring)
        self.folds, self.best_score = (
            [*KFold(FOLDS, shuffle=True, random_state=seed).split(self.x)],
            scoring == "accuracy",
        )

    def loss(self, setting: Any, fold: int) -> float:
        train, test = self.folds[fold]
        model = make_pipeline(StandardScaler(), self.model(**setting)).fit(self.x[train], self.y[train])
        return self.best_score - self.scorer(model, self.x[test], self.y[test])

    def mean(self, setting: Any) -> float:
        return float(np.mean([self.loss(setting, fold) for fold in range(FOLDS)]))


def ours(task: Task, seed: int) -> Iterator[float]:
    study = Study(
        space_of(task) | {"fold": Categorical(range(FOLDS))}, Minimize("loss"), across="fold", seed=seed
    )
    for mark in MARKS:
        study.run(lambda setting: task.loss(setting, setting.pop("fold")), mark, progress=False)
        yield task.mean(study.recommend().params)


def gp_sampler(task: Task, seed: int) -> Iterator[float]:
    search, losses = Optuna(SimpleNamespace(parameters=task.parameters), seed, "GPSampler"), []
    for mark in MARKS:
        while len(losses) < mark // FOLDS:
            losses.append(task.mean(search.ask(1)[0]))
            search.tell(losses[-1:])
        yield min(losses)


METHODS = {"nextbest": ours, "GPSampler": gp_sampler}


def losses(name: str, method: str, seed: int) -> list[float]:
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        return [*METHODS[method](Task(name, seed), seed)]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.robust.folds", description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=[*METHODS])
    parser.add_argument("--seeds", type=int, default=10)
    options, lines = parser.parse_args(), [["Data", "Search", *map(str, MARKS)]]
    with ProcessPoolExecutor() as pool:
        for name in TASKS:
            for method in options.methods:
                runs = np.array([*pool.map(partial(losses, name, method), range(options.seeds))])
                lines.append(
                    [
                        name,
                        method,
                        *(f"{each.mean():.4g} ± {each.std() / len(each) ** 0.5:.2g}" for each in runs.T),
                    ]
                )
    print(table(lines))


if __name__ == "__main__":
    main()
