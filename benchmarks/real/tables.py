"""Runs as tables. Runs are keyed by "family problem seed"."""

from collections.abc import Mapping
from typing import Any

import numpy as np

FAMILIES = ("screen", "process", "tuning", "library")
SHARES = np.linspace(0.025, 1, 40)
Runs = Mapping[str, dict[str, Any]]


def search_table(runs: Runs, rivals: Mapping[str, Runs]) -> str:
    """Mean regrets by family, and the share of the budget in which `runs` reach each rival's last."""
    lines = [
        ["Family", "Search", "Runs", "A quarter", "Half", "End", "Mean after a quarter", "Our budget share"]
    ]
    for family in FAMILIES:
        for name, theirs in {"": runs, **rivals}.items():
            if not (keys := [key for key in theirs if key.startswith(family)]):
                continue
            curves, problems = _curves(theirs, keys), {key.rpartition(" ")[0] for key in keys}
            mean, share = curves.mean(axis=0), ""
            if name and (ours := [key for key in runs if key.rpartition(" ")[0] in problems]):
                reached = SHARES[_curves(runs, ours).mean(axis=0) <= mean[-1]]
                share = f"{reached[0]:.2f}" if len(reached) else "not reached"
            late = curves[:, SHARES > 0.251].mean(axis=1)
            cells = [f"{mean[index]:.2f}" for index in (9, 19, 39)]
            lines.append(
                [family, name, str(len(keys)), *cells, f"{late.mean():.3f} ± {_error(late, keys):.3f}", share]
            )
    return table(lines)


def advice_table(runs: Runs) -> str:
    """How often 90% ranges hold, the recommendation's regret, and how often a gain is wrongly ruled out."""
    columns = ["regret", "best measured", "holds truth", "holds repeat", "holds elsewhere"]
    lines = [["Family", "At", *columns, "chance ≤ 5%", "the gain is there", "chance ≤ 5% if solved"]]
    for family in FAMILIES:
        for stage, label in enumerate(("half", "end")):
            rows = [
                run["advice"][stage]
                for key, run in runs.items()
                if key.startswith(family) and run.get("advice")
            ]
            if rows:
                unlikely = [row["gain is there"] for row in rows if row["chance"] <= 0.05]
                solved = [row["chance"] <= 0.05 for row in rows if not row["gain is there"]]
                means = [f"{np.mean([row[name] for row in rows]):.2f}" for name in columns]
                counts = [f"{sum(each):.0f} of {len(each)}" for each in (unlikely, solved)]
                lines.append([family, label, *means, f"{len(unlikely)} of {len(rows)}", *counts])
    return table(lines) if len(lines) > 1 else ""


def _curves(runs: Runs, keys: list[str]) -> np.ndarray:
    curves = (np.array(runs[key]["regrets"]) for key in keys)
    return np.array([curve[np.ceil(SHARES * len(curve) - 1e-9).astype(int) - 1] for curve in curves])


def _error(values: np.ndarray, keys: list[str]) -> float:
    """The standard error of the mean, by whole seeds: problems with one space share a seed's first design."""
    seeds = np.array([key.rpartition(" ")[2] for key in keys])
    means = [values[seeds == seed].mean() for seed in set(seeds)]
    return float(np.std(means, ddof=1) / len(means) ** 0.5) if len(means) > 1 else np.nan


def table(lines: list[list[str]]) -> str:
    head, *rows = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([head, "|---" * len(lines[0]) + "|", *rows])
