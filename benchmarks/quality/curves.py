"""Regret curves on disk: JSON with a line for each run, as stretches of [regret, how many steps it lasts]."""

import json
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

import numpy as np

from benchmarks.peers import Optimiser

RECORDED = Path(__file__).parent / "recorded"

Curves = dict[tuple[str, int], np.ndarray]  # By the task's key and the seed.


def rounded(regrets: np.ndarray) -> np.ndarray:
    """To the four significant digits that are stored."""
    return np.array([float(f"{regret:.4g}") for regret in regrets])


def versions_of(adapter: type[Optimiser]) -> dict[str, str]:
    return {package: version(package) for package in adapter.packages}


def save(path: Path, curves: Curves, versions: dict[str, str]) -> None:
    lines = []
    for (key, seed), regrets in sorted(curves.items()):
        stretches = [[regret, len(list(steps))] for regret, steps in groupby(rounded(regrets).tolist())]
        lines.append(json.dumps([key, seed, stretches], separators=(",", ":")))
    runs = ",\n".join(lines)
    # Written beside and then renamed, so that a reader or an interruption never meets half a file.
    draft = path.with_suffix(".draft")
    draft.write_text(f'{{"versions": {json.dumps(versions)}, "runs": [\n{runs}\n]}}\n')
    draft.replace(path)


def load(path: Path) -> tuple[Curves, dict[str, str]]:
    """The curves, and the versions that made them."""
    stored = json.loads(path.read_text())
    curves = {
        (key, seed): np.repeat(*zip(*stretches, strict=True)) for key, seed, stretches in stored["runs"]
    }
    return curves, stored["versions"]


def recorded(half: str) -> dict[str, Curves]:
    """Every recorded peer's curves."""
    return {path.stem: load(path)[0] for path in sorted((RECORDED / half).glob("*.json"))}
