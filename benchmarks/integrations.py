"""The Optuna sampler against GPSampler, and BayesSearchCV against RandomizedSearchCV.

    python -m benchmarks.integrations [optuna] [sklearn]

Times are CPU seconds on one thread. RandomizedSearchCV's scores are recorded beside this file, and are
measured again when the record is missing or was made with another scikit-learn.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import optuna
import sklearn
from scipy.stats import loguniform, randint, uniform
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.model_selection import KFold, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits

from nextbest import problems
from nextbest.integrations.optuna import NextbestSampler
from nextbest.integrations.sklearn import BayesSearchCV

TRIALS, OPTUNA_SEEDS = 100, 3
PROBLEMS = {"Branin": problems.branin(), "Hartmann-6": problems.hartmann6(), "Levy-4": problems.levy(4)}

RANDOM_TRIALS, BAYES_TRIALS, SEARCH_SEEDS = 60, 30, 9
RECORD = Path(__file__).with_name("integrations.json")
SEARCHES = {
    "breast cancer, SVC": (
        load_breast_cancer,
        make_pipeline(StandardScaler(), SVC()),
        {"svc__C": loguniform(1e-3, 1e3), "svc__gamma": loguniform(1e-5, 10)},
    ),
    "diabetes, SVR": (
        load_diabetes,
        SVR(),
        {"C": loguniform(0.1, 1e4), "gamma": loguniform(1e-3, 100), "epsilon": loguniform(0.1, 100)},
    ),
    "digits, PCA and QDA": (
        load_digits,
        make_pipeline(PCA(), QuadraticDiscriminantAnalysis()),
        {
            "pca__n_components": randint(2, 50),
            "pca__whiten": [False, True],
            "quadraticdiscriminantanalysis__reg_param": uniform(0, 1),
        },
    ),
}


def optuna_run(sampler, problem, trials=TRIALS):
    """The CPU seconds and the final regret of a study that differs only in its sampler."""

    def objective(trial):
        x = [trial.suggest_float(f"x{index}", *ends) for index, ends in enumerate(problem.bounds.tolist())]
        return float(problem(x))

    study, start = optuna.create_study(sampler=sampler), time.process_time()
    study.optimize(objective, n_trials=trials)
    return time.process_time() - start, max(study.best_value - problem.optimum, 1e-6)


def compare_samplers():
    import torch

    torch.set_num_threads(1)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    samplers = NextbestSampler, optuna.samplers.GPSampler
    for sampler in samplers:  # so that neither pays for its imports
        optuna_run(sampler(seed=0), PROBLEMS["Branin"], trials=12)
    print(f"{TRIALS} Optuna trials, medians over {OPTUNA_SEEDS} seeds: NextbestSampler / GPSampler\n")
    print(
        "| Problem | Seconds | Times faster | Final regret | Runs that end no worse |\n|---|---|---|---|---|"
    )
    for name, problem in PROBLEMS.items():
        runs = [
            [optuna_run(sampler(seed=seed), problem.shifted(seed)) for sampler in samplers]
            for seed in range(OPTUNA_SEEDS)
        ]
        seconds, regrets = np.transpose(runs)  # each (sampler, seed)
        print(
            f"| {name} | {np.median(seconds[0]):.2f} / {np.median(seconds[1]):.2f} "
            f"| {np.median(seconds[1] / seconds[0]):.1f} "
            f"| {np.median(regrets[0]):.1e} / {np.median(regrets[1]):.1e} "
            f"| {np.sum(regrets[0] <= regrets[1])} of {OPTUNA_SEEDS} |"
        )


def scores(search, name, trials, seed):
    """Each candidate's mean score on three folds, which the seed also decides."""
    load, estimator, distributions = SEARCHES[name]
    folds = KFold(3, shuffle=True, random_state=seed)
    searcher = search(estimator, distributions, n_iter=trials, cv=folds, refit=False, random_state=seed)
    return searcher.fit(*load(return_X_y=True)).cv_results_["mean_test_score"]


def random_bests():
    """RandomizedSearchCV's best score, by search and seed."""
    record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    if record.get("scikit-learn") != sklearn.__version__:
        record = {"scikit-learn": sklearn.__version__} | {
            name: [
                np.nanmax(scores(RandomizedSearchCV, name, RANDOM_TRIALS, seed))
                for seed in range(SEARCH_SEEDS)
            ]
            for name in SEARCHES
        }
        RECORD.write_text(json.dumps(record, indent=1) + "\n")
    return record


def compare_searches():
    record = random_bests()
    print(f"Trials to reach RandomizedSearchCV's best of {RANDOM_TRIALS}, over {SEARCH_SEEDS} seeds")
    print(f"(inf: not within {BAYES_TRIALS})\n")
    print(f"| Search | Median | Each seed | Mean best of {BAYES_TRIALS} / random's |\n|---|---|---|---|")
    for name in SEARCHES:
        targets = np.array(record[name])
        runs = np.array([scores(BayesSearchCV, name, BAYES_TRIALS, seed) for seed in range(SEARCH_SEEDS)])
        reached = runs >= targets[:, None] - 1e-12
        needed = np.sort(np.where(reached.any(axis=1), reached.argmax(axis=1) + 1, np.inf))
        print(
            f"| {name} | {np.median(needed):g} | {' '.join(f'{count:g}' for count in needed)} "
            f"| {np.nanmax(runs, axis=1).mean():.4f} / {targets.mean():.4f} |"
        )


COMPARISONS = {"optuna": compare_samplers, "sklearn": compare_searches}

if __name__ == "__main__":
    with threadpool_limits(1):
        for comparison in sys.argv[1:] or COMPARISONS:
            COMPARISONS[comparison]()
            print()
