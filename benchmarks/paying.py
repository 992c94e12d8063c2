"""What steps, fidelities and costs save, on real training runs and on curves made to mislead.

    python -m benchmarks.paying CORPUS METHOD... [--source lcbench] [--seeds 1] [--every 1] [--budget 20]

CORPUS is the folder of real problems. The source "slow" is synthetic: its best settings start slowest. In
"biased", the cheap fidelity has its optimum elsewhere. Regret is that of the best whole run.
"""

import argparse
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.real.runs import corpus
from benchmarks.real.searchers import Optuna, space_of
from nextbest import Integer, Minimize, Real, Study
from nextbest.strategy import SuccessiveHalving

EPOCHS = 52
SHARES = np.array([0.1, 0.2, 1 / 3, 0.5, 1 / 1.3, 1])


@dataclass(frozen=True)
class Made:
    """A bowl in four dimensions, with the interface of the corpus."""

    source: str
    seed: int
    best = 0.0
    unit = 0.1
    parameters = {f"x{index}": {"low": 0.0, "high": 1.0} for index in range(4)}  # noqa: RUF012

    def trained(self, settings, effort=1.0):
        x = np.array([[each[name] for name in self.parameters] for each in settings])
        effort = np.array([each.get("epoch", effort * EPOCHS) / EPOCHS for each in settings])
        centre, decoy = np.random.default_rng(self.seed).uniform(0.1, 0.9, (2, 4))
        final = 1 - np.exp(-2 * np.square(x - centre).sum(axis=1))
        if self.source == "biased":
            return effort * final + (1 - effort) * np.square(x - decoy).sum(axis=1), effort
        pace = 2 + 30 * final**2
        return final + (1.5 - final) * (np.exp(-pace * effort) - np.exp(-pace)) / -np.expm1(-pace), effort


def curve(problem, setting):
    return problem.trained([{**setting, "epoch": epoch} for epoch in range(1, EPOCHS + 1)])[0].tolist()


def log_of(study):
    """Each trial's cost, and its loss if it was the real thing."""
    return [(each.cost, each.outcomes["loss"] if each.counts else math.inf) for each in study.trials]


def plain(problem, seed, budget):
    study = Study(space_of(problem), Minimize("loss"), seed=seed)
    return log_of(study.run(lambda setting: problem.trained([setting])[0][0], int(budget)))


def steps(problem, seed, budget, **options):
    def train(setting):
        yield from curve(problem, setting)

    study = Study(space_of(problem), Minimize("loss"), steps=EPOCHS, seed=seed, **options)
    return log_of(study.run(train, cost_budget=budget))


def fidelity(problem, seed, budget):
    by_rows = problem.source == "rbv2_xgboost"
    effort = Real(0.03, 1, fidelity=True) if by_rows else Integer(1, EPOCHS, log=True, fidelity=True)

    def train(setting):
        loss, seconds = problem.trained([setting], setting.pop("effort") / effort.high)
        # Seconds as a share of this setting's at full fidelity, so that only the rows decide the cost.
        return {"loss": loss[0], "share": seconds[0] / problem.trained([setting])[1][0]}

    space = space_of(problem) | {"effort": effort}
    study = Study(space, Minimize("loss"), cost="share" if by_rows else None, seed=seed)
    return log_of(study.run(train, cost_budget=budget))


def seconds(problem, seed, budget, *, aware):
    """Costs are in shares of what the cost-blind search takes for its `budget` trials."""

    def train(setting):
        return dict(zip(("loss", "seconds"), (each[0] for each in problem.trained([setting])), strict=True))

    study = Study(space_of(problem), Minimize("loss"), seed=seed).run(train, int(budget))
    total = sum(each.outcomes["seconds"] for each in study.trials)
    if aware:
        study = Study(space_of(problem), Minimize("loss"), cost="seconds", seed=seed)
        study.run(train, int(3 * budget), cost_budget=total)
    return [
        (each.outcomes["seconds"] * budget / total * (1 - 1e-9), each.outcomes["loss"])
        for each in study.trials
    ]


def one_epoch(problem, seed, budget):
    """Random settings for one epoch each, with a fifth of the budget; then the best of them in full."""
    settings = problem.sample(int(budget * EPOCHS / 5), np.random.default_rng(seed))
    order = np.argsort(problem.trained(settings, 1 / EPOCHS)[0])[: int(budget)]
    return [(budget / 5, math.inf), *((1, loss) for loss in problem.trained(settings)[0][order])]


def pruned(problem, seed, budget, sampler, pruner):
    import optuna

    search, log = Optuna(problem, seed, sampler), []
    search.study = optuna.create_study(
        sampler=search.study.sampler, pruner=pruner(optuna.pruners), study_name=str(seed)
    )
    while sum(cost for cost, _ in log) < budget:
        losses, (trial,) = curve(problem, search.ask(1)[0]), search.trials
        for epoch, loss in enumerate(losses, 1):
            trial.report(loss, epoch)
            if epoch < EPOCHS and trial.should_prune():
                search.study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            search.tell([loss])
        log.append((epoch / EPOCHS, loss if epoch == EPOCHS else math.inf))
    return log


PRUNERS = {
    "hyperband": lambda all: all.HyperbandPruner(max_resource=EPOCHS),
    "median": lambda all: all.MedianPruner(),
    "halving": lambda all: all.SuccessiveHalvingPruner(),
}
METHODS = {
    "plain": plain,
    "steps": steps,
    "halving": partial(steps, stopping=SuccessiveHalving()),
    "fidelity": fidelity,
    "cost-blind": partial(seconds, aware=False),
    "cost-aware": partial(seconds, aware=True),
    "one-epoch": one_epoch,
    **{
        f"{name.lower()}-{rule}": partial(pruned, sampler=f"{name}Sampler", pruner=pruner)
        for name in ("TPE", "GP")
        for rule, pruner in PRUNERS.items()
    },
}


def regrets(method, problem, seed, budget):
    """At each of `SHARES` of the budget; NaN if no run has finished by then."""
    costs, losses = np.array(METHODS[method](problem, seed, budget), dtype=float).T
    best = [losses[np.cumsum(costs) <= share * budget + 1e-6].min(initial=math.inf) for share in SHARES]
    return np.where(np.isinf(best), np.nan, np.maximum(np.array(best) - problem.best, 0) / problem.unit)


def main(given=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("methods", nargs="+", choices=METHODS)
    parser.add_argument("--source", default="lcbench")
    for name, default in (("--seeds", 1), ("--first-seed", 0), ("--every", 1), ("--budget", 20)):
        parser.add_argument(name, type=int, default=default)
    arguments = parser.parse_args(given)
    problems = [each for each in corpus(arguments.corpus) if each.source == arguments.source]
    problems = (problems or [Made(arguments.source, seed) for seed in range(12)])[:: arguments.every]
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print(f"| Cost | {' | '.join(f'{each:.3g}' for each in SHARES * arguments.budget)} |")
    for method in arguments.methods:
        runs = np.array(
            [
                regrets(method, each, 100 * seed + row, arguments.budget)
                for row, each in enumerate(problems)
                for seed in seeds
            ]
        )
        cells = (f"{np.nanmean(each):.2f} ± {np.nanstd(each) / len(each) ** 0.5:.2f}" for each in runs.T)
        print(f"| {method} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
