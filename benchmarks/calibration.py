"""Fit the chance of a gain to simulated decisions, and check it on kinds and sources that it never saw.

Searches are run on both folders of problems. At half of the budget and at its end, the recommendation's true
regret says whether gains of several sizes are left.
"""

import argparse
import json
import math
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from benchmarks.kinds import kinds_in
from benchmarks.real.runs import corpus
from benchmarks.real.searchers import space_of
from benchmarks.real.tables import FAMILIES, table
from nextbest import Minimize, Study
from nextbest.advice import gains
from nextbest.advice.decision import UNLIKELY
from nextbest.advice.gains import Outlook, Prospects
from nextbest.advice.naming import BY_ID

# In units of what random search is expected to end with.
GAINS = (0.125, 0.25, 0.5, 1, 2, 4, 16)
# A stop is wrong if this gain is left.
WORTHWHILE = 0.5
BANDS = (0.02, 0.05, 0.1, 0.2, 0.5, 0.8, 1)


@cache
def real_problems(folder: Path) -> dict[str, Any]:
    return {each.name: each for each in corpus(folder) if each.family != "library"}


def decisions(real: Path, kinds: Path, name: str, seed: int) -> list[dict[str, Any]]:
    """Those of one search, of a real problem or of a kind."""
    problem = real_problems(real).get(name) or kinds_in(kinds).problem(name, seed)
    own_seed, found = zlib.crc32(f"{name} {seed}".encode()), []
    rng, study = (
        np.random.default_rng([own_seed, 1]),
        Study(space_of(problem), Minimize("loss"), seed=own_seed),
    )
    with threadpool_limits(1):
        for count in range(1, problem.budget + 1):
            trial = study.ask()
            loss = problem.measure(dict(trial.params), rng)
            study.fail(trial) if math.isnan(loss) else study.tell(trial, loss)
            if count in (problem.budget // 2, problem.budget) and study.best:
                found.append(judged(problem, study, rng) | {"is_last": count == problem.budget})
    return found


def judged(problem: Any, study: Study, rng: np.random.Generator) -> dict[str, Any]:
    review = study.recommend().review(BY_ID)
    setting, region = dict(review.params), review.region
    prospects = Prospects.of(review.models.belief(region), region, study.space.encode([setting])[0], rng)
    outlooks = (prospects.outlook(np.array([gain * problem.unit])) for gain in GAINS)
    low, high = study.predict(setting)["loss"].interval(0.9, noise=False)
    slack = 0.02 * problem.unit
    return {
        "family": problem.family,
        "source": getattr(problem, "source", problem.family),
        "regret": float(problem.regret([setting])[0]),
        "holds": bool(low - slack <= problem.losses([setting])[0] <= high + slack),
        "is_useful": all(each.is_useful for each in review.verdicts.values()),
        "outlooks": [list(map(float, each)) for each in outlooks],
    }


class Decisions:
    """A row for each recorded decision and each of the `GAINS`."""

    def __init__(self, records: list[dict[str, Any]]) -> None:
        self.columns = {
            name: np.repeat([each[name] for each in records], len(GAINS))
            for name in records[0]
            if name != "outlooks"
        }
        self.outlook = Outlook(*np.concatenate([each["outlooks"] for each in records]).T)
        self.gain = np.tile(GAINS, len(records))
        self.is_left = self.columns["regret"] > self.gain
        self.group = np.where(np.isin(self.columns["family"], FAMILIES), self.columns["family"], "kinds")

    def fitted(self, rows: np.ndarray) -> np.ndarray:
        """The weights with the most likelihood on these rows. Kinds and real problems count alike."""
        counts = {
            each: np.sum(self.group == each) * (1 if each == "kinds" else 3) for each in set(self.group)
        }
        shares = rows * (self.outlook.ceiling > 0) / [counts[each] for each in self.group]

        def loss(weights: np.ndarray) -> float:
            chances = self.outlook.chance(weights).clip(1e-9, 1 - 1e-9)
            return -shares @ np.log(np.where(self.is_left, chances, 1 - chances)) + 1e-4 * weights @ weights

        # A hidden peak is as likely as there is room for it. The searches are too alike to show that.
        bounds = [(1, 1) if index == 4 else (None, None) for index in range(7)]
        return minimize(loss, [0, 1, 0, -2, 1, 0, 0], bounds=bounds).x

    def held_out(self) -> np.ndarray:
        """Each row's chance, by weights that were fitted without its kind or its source."""
        chances, sources = np.zeros(len(self.gain)), self.columns["source"]
        for source in set(sources):
            chances[sources == source] = self.outlook.chance(self.fitted(sources != source))[
                sources == source
            ]
        return chances

    def table(self, chances: np.ndarray) -> str:
        """The mean chance and the rate of the gain in each band; and how the stops turn out."""
        lines = [
            ["Problems", *(f"To {each:.0%}" for each in BANDS), "Wrong stops", "Told to stop by the end"]
        ]
        bands, is_usual = np.searchsorted(BANDS, chances), self.gain == WORTHWHILE
        stops = (chances <= UNLIKELY) & self.columns["is_useful"] & is_usual
        for group in ("kinds", *FAMILIES[:3]):
            own = self.group == group
            cells = [
                f"{chances[rows].mean():.0%}, {self.is_left[rows].mean():.0%} of {rows.sum():,}"
                if rows.any()
                else ""
                for rows in (own & (bands == band) for band in range(len(BANDS)))
            ]
            finished = own & is_usual & self.columns["is_last"] & ~self.is_left
            wrong = f"{np.sum(own & stops & self.is_left)} of {np.sum(own & stops)}"
            lines.append([group, *cells, wrong, f"{stops[finished].mean():.0%}"])
        return table(lines)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("real", type=Path, help="the corpus, with its corpus.py")
    parser.add_argument("kinds", type=Path, help="the folder with kinds.py")
    parser.add_argument("--seeds", type=int, default=4, help="of a real problem; a kind gets 8 for each")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--save", type=Path, help="keep the decisions in this file, or reuse those in it")
    parser.add_argument("--fit", action="store_true", help="then replace the weights")
    options = parser.parse_args()
    if options.save and options.save.exists():
        records = json.loads(options.save.read_text())
    else:
        counts = dict.fromkeys(real_problems(options.real), options.seeds)
        counts |= dict.fromkeys(kinds_in(options.kinds).KINDS, 8 * options.seeds)
        jobs = [(name, options.first_seed + seed) for name, count in counts.items() for seed in range(count)]
        with ProcessPoolExecutor() as pool:
            runs = pool.map(partial(decisions, options.real, options.kinds), *zip(*jobs, strict=True))
            records = [record for run in runs for record in run]
        if options.save:
            options.save.write_text(json.dumps(records))
    found = Decisions(records)
    print(f"By weights fitted without each kind or source:\n{found.table(found.held_out())}")
    print(f"\nBy the present weights:\n{found.table(found.outlook.chance())}")
    families = found.columns["family"]
    print("\nRanges at the pick that hold the truth:")
    print(
        ", ".join(
            f"{each} {found.columns['holds'][families == each].mean():.0%}" for each in np.unique(families)
        )
    )
    if options.fit:
        weights = found.fitted(found.gain > 0).round(2).tolist()
        Path(gains.__file__).with_name("calibration.json").write_text(f"{json.dumps(weights)}\n")


if __name__ == "__main__":
    main()
