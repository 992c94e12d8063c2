"""Published measurements as tasks: only the table's rows can be tried, and the outcome is maximised.

The folder of data has one subfolder for each table, holding its files as their authors published them.
"""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers import Choices, Domain, Interval, Levels
from benchmarks.peers.domain import Input
from benchmarks.quality.task import Instance, Task

BUDGET = 50


@dataclass(frozen=True, eq=False)
class Table:
    """Measurements, one a row. Text settings are choices; numeric ones are levels unless they are `real`."""

    settings: pd.DataFrame
    outcome: pd.Series
    real: Collection[str] = ()
    descriptors: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    def encode(self) -> tuple[list[Input], np.ndarray]:
        """The inputs, and the settings as points (n, d)."""
        inputs, columns = zip(*map(self.encode_column, self.settings), strict=True)
        return list(inputs), np.column_stack(columns).astype(float)

    def encode_column(self, name: str) -> tuple[Input, np.ndarray]:
        column = self.settings[name]
        if name in self.real:
            return Interval(float(column.min()), float(column.max())), column.to_numpy()
        indices, values = pd.factorize(column, sort=True)
        if pd.api.types.is_numeric_dtype(column):
            return Levels(values.tolist()), indices
        descriptors = self.descriptors[name].loc[values].to_numpy(float) if name in self.descriptors else None
        return Choices(values.tolist(), descriptors), indices

    def instance(self) -> Instance:
        """Each distinct row is a candidate, worth the mean of its replicates."""
        inputs, points = self.encode()
        candidates, group = np.unique(points, axis=0, return_inverse=True)
        means = self.outcome.groupby(group).mean().to_numpy()
        values = dict(zip(map(tuple, candidates), -means, strict=True))

        def measure(x: np.ndarray) -> np.ndarray:
            return np.array([values[tuple(point)] for point in x])

        return Instance(Domain(inputs, candidates), measure, lambda x: measure(x) + means.max())


Reader = Callable[[Path], Table]


def on_table(read: Reader, data: Path, *, batch: int = 1) -> Task:
    instance = cache(lambda: read(data).instance())
    return Task("tables", read.__name__, lambda seed: instance(), BUDGET, batch)


def direct_arylation(data: Path) -> Table:
    """Shields et al. 2021: the yields of a full grid of 1,728 reactions, with DFT descriptors."""
    folder = data / "direct_arylation"
    frame = pd.read_csv(folder / "experiment_index.csv", index_col="entry")
    descriptors = {}
    for kind, file in {"base": "base", "ligand": "ligand-boltzmann", "solvent": "solvent"}.items():
        numbers = pd.read_csv(folder / f"{file}_dft.csv", index_col=f"{kind}_SMILES").select_dtypes("number")
        descriptors[f"{kind.title()}_SMILES"] = numbers.dropna(axis="columns")
    return Table(frame.drop(columns="yield"), frame["yield"], descriptors=descriptors)


def crossed_barrel(data: Path) -> Table:
    """Gongora et al. 2020: the toughness of 600 printed designs, each measured three times."""
    frame = pd.read_csv(data / "crossed_barrel" / "Crossed barrel_dataset.csv")
    return Table(frame.drop(columns="toughness"), frame["toughness"])


def p3ht(data: Path) -> Table:
    """Bash et al. 2021: the conductivity of a five-part mixture."""
    frame = pd.read_csv(data / "p3ht" / "P3HT_dataset.csv")
    return Table(frame.iloc[:, :-1], frame.iloc[:, -1], real=frame.columns)


def hpo_nmt(data: Path) -> Table:
    """Zhang and Duh 2020: the BLEU score of Somali-English translation over six hyperparameters."""
    settings, scores = (
        pd.read_table(data / "hpo_nmt" / f"so-en.{end}", header=None) for end in ("hyps", "evals")
    )
    return Table(settings, scores[0])


def edboplus_suzuki_b1(data: Path) -> Table:
    """Published with Garrido Torres et al. 2022: the conversion of 352 Suzuki couplings."""
    frame = pd.read_csv(data / "edboplus_suzuki_b1" / "dataset_B1.csv")
    return Table(frame.iloc[:, :4], frame["objective_conversion"])


def olympus_hplc(data: Path) -> Table:
    """Roch et al. 2018: a chromatogram's peak area over six continuous settings."""
    folder = data / "olympus_hplc"
    names = [
        parameter["name"] for parameter in json.loads((folder / "config.json").read_text())["parameters"]
    ]
    frame = pd.read_csv(folder / "data.csv", names=[*names, "peak_area"])
    return Table(frame[names], frame["peak_area"], real=names)
