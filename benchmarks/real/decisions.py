"""Following `Study.decide` on the noisy processes, against fixed budgets."""

import argparse
import copy
import json
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.real.runs import corpus
from benchmarks.real.searchers import Nextbest

BATCH, LOOKS = 4, (16, 24, 32, 48, 64, 88, 120)
# Advice to confirm is taken this often at one look, before the search goes on.
CONFIRMATIONS = 2


def campaign(problem: Any, seed: int, shares: list[float]) -> dict[str, Any]:
    """One search, with the pick's shortfall at each look, and where each share of worthwhile gain ends it.

    Shortfalls and shares are of the way from a typical setting to the best. A share of 0 is the default.
    """
    rng, search = np.random.default_rng([seed, 1]), Nextbest(problem, seed)
    study, lead = search.study, np.median(problem.losses(problem.sample(2000, rng))) - problem.best
    record: dict[str, Any] = {"fixed": [], "looks": {str(share): [] for share in shares}}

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
    return record


def table(records: list[dict[str, Any]]) -> str:
    """For each worthwhile gain, the advice and then each fixed budget."""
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
