"""Following `Study.decide` on the noisy processes, against fixed budgets; and whether its windows hold."""

import argparse
import copy
import json
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.real.runs import corpus
from benchmarks.real.searchers import Nextbest
from nextbest.advice.decision import window
from nextbest.advice.naming import BY_ID

BATCH, LOOKS = 4, (16, 24, 32, 48, 64, 88, 120)
# Advice to confirm is taken this often at one look, before the search goes on.
CONFIRMATIONS = 2
# Windows are judged at these lengths, by this many runs, for a limit halfway from typical to best.
WINDOW_LOOKS, WINDOW_RUNS = (24, 48), 200


def campaign(problem: Any, seed: int, shares: list[float]) -> dict[str, Any]:
    """One search, with the pick's shortfall at each look, and where each share of worthwhile gain ends it.

    Shortfalls and shares are of the way from a typical setting to the best. A share of 0 is the default.
    """
    rng, search = np.random.default_rng([seed, 1]), Nextbest(problem, seed)
    study, lead = search.study, np.median(problem.losses(problem.sample(2000, rng))) - problem.best
    record: dict[str, Any] = {"fixed": [], "windows": [], "looks": {str(share): [] for share in shares}}

    def shortfall(judged: Any) -> float:
        return float(problem.losses([judged.recommend().params])[0] - problem.best) / lead

    for length in LOOKS:
        while len(study.trials) < length:
            search.tell([problem.measure(each, rng) for each in search.ask(BATCH)])
        record["fixed"].append(shortfall(study))
        for share, looks in zip(shares, record["looks"].values(), strict=True):
            if looks and looks[-1]["action"] == "stop":
                continue
            worthwhile, follower = share * lead or None, study
            decision, extra = study.decide(worthwhile), np.random.default_rng([seed, length])
            for _ in range(CONFIRMATIONS):
                if decision.action == "confirm":
                    setting, follower = dict(follower.recommend().params), copy.deepcopy(follower)
                    for _ in range(decision.confirming_runs):
                        follower.tell(setting, problem.measure(setting, extra))
                    decision = follower.decide(worthwhile)
            spent = len(follower.trials) - length + (looks[-1]["confirming"] if looks else 0)
            looks.append(
                {
                    "action": decision.action,
                    "chance": decision.chance_of_gain,
                    "gain": decision.worthwhile["loss"] / lead,
                    "shortfall": record["fixed"][-1] if follower is study else shortfall(follower),
                    "confirming": spent,
                    "runs": length + spent,
                }
            )
        if length in WINDOW_LOOKS:
            record["windows"] += _window(problem, study, problem.best + lead / 2, seed)
    return record


def _window(problem: Any, searched: Any, limit: float, seed: int) -> list[list[float]]:
    """The chance that is promised, and the shares of runs inside and at the corners that meet the limit."""
    study = Nextbest(problem, seed, constraints=[f"loss <= {limit:.9f}"]).study
    for trial in searched.trials:
        study.tell(trial.params, trial.outcomes)
    review, rng = study.recommend().review(BY_ID), np.random.default_rng([seed, 3])
    if not (found := window(review)):
        return []
    lows, highs = np.array([*found.ranges.values()], dtype=float).T
    inside, met = rng.random((WINDOW_RUNS, len(lows))), []
    for shares in (inside, inside.round()):
        rows = lows + shares * (highs - lows)
        losses = problem.losses(
            [{**review.params, **dict(zip(found.ranges, each, strict=True))} for each in rows]
        )
        met.append(float(np.mean(losses + problem.noise * rng.standard_normal(len(rows)) <= limit)))
    return [[found.chance, *met]]


def table(records: list[dict[str, Any]]) -> str:
    """For each worthwhile gain, the advice and then each fixed budget; and the windows."""
    lines = ["| Worthwhile | Rule | Mean runs | Leaves a worthwhile gain |", "|---|---|---|---|"]
    for share in records[0]["looks"]:
        ends, name = [each["looks"][share][-1] for each in records], float(share) or "default"
        stopped = [end for end in ends if end["action"] == "stop"]
        for rule, some in (("told to stop", stopped), (f"advice, up to {LOOKS[-1]} runs", ends)):
            runs, left = sum(end["runs"] for end in some), sum(end["shortfall"] > end["gain"] for end in some)
            lines.append(f"| {name} | {rule} | {runs / max(len(some), 1):.0f} | {left} of {len(some)} |")
        lefts = [end["gain"] for end in ends] < np.array([each["fixed"] for each in records]).T
        for length, left in zip(LOOKS, lefts, strict=True):
            lines.append(f"| {name} | fixed | {length} | {left.sum()} of {len(left)} |")
    windows = np.array([row for each in records for row in each["windows"]]).reshape(-1, 3)
    lines += [
        "",
        "| Promised | Windows | Met inside | Met at corners | Windows below the promise |",
        "|---" * 5 + "|",
    ]
    for promise in np.unique(windows[:, 0]):
        _, inside, corners = windows[windows[:, 0] == promise].T
        cells = f"{len(inside)} | {inside.mean():.1%} | {corners.mean():.1%} | {np.sum(inside < promise)}"
        lines.append(f"| {promise:.0%} | {cells} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.real.decisions", description=__doc__)
    parser.add_argument("folder", type=Path, help="the corpus, with its corpus.py")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3])
    parser.add_argument("--shares", type=float, nargs="+", default=[0.0, 0.2], help="0 is the default gain")
    parser.add_argument("--save", type=Path, help="keep the campaigns in this folder, and reuse those in it")
    options, records = parser.parse_args(), []
    for seed in options.seeds:
        for problem in (each for each in corpus(options.folder) if each.family == "process"):
            path = options.save and options.save / f"{problem.name}-{seed}.json"
            if path and path.exists():
                records.append(json.loads(path.read_text()))
                continue
            with threadpool_limits(1):
                records.append(campaign(problem, seed, options.shares))
            if path:
                path.write_text(json.dumps(records[-1]))
    print(table(records))


if __name__ == "__main__":
    main()
