"""nextbest and its peers, each at its defaults, on the corpus's description of a problem."""

import logging
import warnings
from functools import partial
from typing import Any

import nextbest


def space_of(problem: Any) -> dict[str, Any]:
    """The problem's parameters in our terms."""

    def parameter(entry: dict[str, Any]) -> Any:
        when = "`{}` in {!r}".format(*entry["when"]) if "when" in entry else None
        if "choices" in entry:
            return nextbest.Categorical(entry["choices"], when=when)
        if "levels" in entry:
            return nextbest.Ordinal(entry["levels"], when=when)
        kind = nextbest.Integer if entry.get("integer") else nextbest.Real
        return kind(entry["low"], entry["high"], log=bool(entry.get("log")), when=when)

    return {name: parameter(entry) for name, entry in problem.parameters.items()}


class Nextbest:
    packages = ("nextbest", "numpy", "scipy")

    def __init__(self, problem: Any, seed: int, *, bounded: bool = False, **options: Any) -> None:
        if bounded and any(limit is not None for limit in problem.limits):
            options["outcomes"] = {"loss": nextbest.Bounded(*problem.limits)}
        self.study = nextbest.Study(space_of(problem), nextbest.Minimize("loss"), seed=seed, **options)

    def ask(self, count: int) -> list[dict[str, Any]]:
        self.trials = self.study.ask(count)
        return [dict(trial.params) for trial in self.trials]

    def tell(self, losses: list[float]) -> None:
        for trial, loss in zip(self.trials, losses, strict=True):
            self.study.tell(trial, loss)


class Optuna:
    packages = ("optuna", "torch")

    def __init__(self, problem: Any, seed: int, sampler: str) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        warnings.simplefilter("ignore")
        self.parameters = problem.parameters
        self.study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))

    def ask(self, count: int) -> list[dict[str, Any]]:
        self.trials = []
        return [self._suggest() for _ in range(count)]

    def tell(self, losses: list[float]) -> None:
        for trial, loss in zip(self.trials, losses, strict=True):
            self.study.tell(trial, loss)

    def _suggest(self) -> dict[str, Any]:
        self.trials.append(trial := self.study.ask())
        setting: dict[str, Any] = {}
        for name, entry in self.parameters.items():
            if not _is_active(entry, setting):
                continue
            if "choices" in entry:
                setting[name] = trial.suggest_categorical(name, entry["choices"])
            elif "levels" in entry:
                setting[name] = entry["levels"][trial.suggest_int(name, 0, len(entry["levels"]) - 1)]
            else:
                suggest = trial.suggest_int if entry.get("integer") else trial.suggest_float
                setting[name] = suggest(name, entry["low"], entry["high"], log=bool(entry.get("log")))
        return setting


class Ax:
    packages = ("ax-platform", "botorch", "torch")

    def __init__(self, problem: Any, seed: int) -> None:
        import ax

        logging.disable(logging.WARNING)
        warnings.simplefilter("ignore")

        def config(name: str, entry: dict[str, Any]) -> Any:
            if options := entry.get("choices") or entry.get("levels"):
                indices = list(range(len(options)))
                return ax.ChoiceParameterConfig(name, indices, "int", is_ordered="levels" in entry)
            kind, scaling = (
                "int" if entry.get("integer") else "float",
                "log" if entry.get("log") else "linear",
            )
            return ax.RangeParameterConfig(name, (entry["low"], entry["high"]), kind, scaling=scaling)

        self.parameters, self.client = problem.parameters, ax.Client(random_seed=seed)
        self.client.configure_experiment(
            [config(f"x{i}", each) for i, each in enumerate(self.parameters.values())]
        )
        self.client.configure_optimization("-loss")

    def ask(self, count: int) -> list[dict[str, Any]]:
        self.trials = self.client.get_next_trials(count)
        return [self._setting(each) for each in self.trials.values()]

    def tell(self, losses: list[float]) -> None:
        for index, loss in zip(self.trials, losses, strict=True):
            self.client.complete_trial(index, {"loss": loss})

    def _setting(self, values: dict[str, Any]) -> dict[str, Any]:
        setting: dict[str, Any] = {}
        for index, (name, entry) in enumerate(self.parameters.items()):
            if _is_active(entry, setting):
                options, value = entry.get("choices") or entry.get("levels"), values[f"x{index}"]
                setting[name] = options[value] if options else value
        return setting


def _is_active(entry: dict[str, Any], setting: dict[str, Any]) -> bool:
    return "when" not in entry or setting[entry["when"][0]] in entry["when"][1]


SEARCHERS = {
    "nextbest": Nextbest,
    "nextbest-bounded": partial(Nextbest, bounded=True),
    "optuna-gp": partial(Optuna, sampler="GPSampler"),
    "optuna-tpe": partial(Optuna, sampler="TPESampler"),
    "ax": Ax,
}
