"""The time of a suggestion across 20 cases, beside that of a plain one from as many results."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.real.tables import table
from nextbest import Categorical, Minimize, Real, Study, problems

CASES, ASKS = 20, 30
SPACES = {
    "6 numbers": {f"x{index}": Real(0, 1) for index in range(6)},
    "3 lists of 6": {f"x{index}": Categorical(np.linspace(0, 1, 6).tolist()) for index in range(3)},
}


def milliseconds(space: dict, results: int, worst: float | None) -> float:
    """The mean CPU time to ask and tell. Without a `worst` share, the study has no cases."""
    function = problems.hartmann6() if len(space) == 6 else problems.hartmann3()
    shifts = np.random.default_rng(0).normal(0, 0.05, (CASES, len(space)))

    def loss(setting: dict) -> float:
        return function(np.array([setting[name] for name in space]) + shifts[setting.get("case", 0)])

    cases = {} if worst is None else {"case": Categorical(range(CASES))}
    study = Study(space | cases, Minimize("loss", worst=worst), across=[*cases], seed=0)
    for setting in study.space.sample(results - 2, seed=0):
        study.tell(setting, loss(setting))
    study.run(loss, results, progress=False)
    began = time.process_time()
    study.run(loss, results + ASKS, progress=False)
    return 1e3 * (time.process_time() - began) / ASKS


def main() -> None:
    lines = [["Space", "Results", "Plain, ms", "The mean", "The worst quarter"]]
    with threadpool_limits(1):
        for name, space in SPACES.items():
            for results in (20, 100, 300):
                plain, *others = (milliseconds(space, results, worst) for worst in (None, 1, 0.25))
                cells = (f"{each:.1f} ({each / plain:.1f} times)" for each in others)
                lines.append([name, str(results), f"{plain:.1f}", *cells])
    print(table(lines))


if __name__ == "__main__":
    main()
