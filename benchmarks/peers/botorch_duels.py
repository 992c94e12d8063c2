"""PairwiseGP and EUBO as in BoTorch's tutorial on preferences: one random pair, then a fit a question."""

from functools import cached_property

import numpy as np
import torch
from botorch.acquisition import PosteriorMean
from botorch.acquisition.preference import AnalyticExpectedUtilityOfBestOption
from botorch.fit import fit_gpytorch_mll
from botorch.models.pairwise_gp import PairwiseGP, PairwiseLaplaceMarginalLogLikelihood
from botorch.models.transforms.input import Normalize
from botorch.optim import optimize_acqf

from benchmarks.peers.botorch import BoTorch
from benchmarks.peers.domain import Domain
from benchmarks.peers.random import RandomSearch

SEARCH = {"num_restarts": 3, "raw_samples": 512}


class Duels(BoTorch):
    def __init__(self, domain: Domain, seed: int) -> None:
        super().__init__(domain, seed)
        self.pairs: list[np.ndarray] = []

    def ask(self, count: int = 2) -> np.ndarray:
        if not self.pairs:
            return RandomSearch(self.domain, self.seed).ask(count)
        return self.best_by(AnalyticExpectedUtilityOfBestOption(self.model), count)

    def tell(self, x: np.ndarray, y: np.ndarray) -> None:
        """Of a pair, learn only which has the lesser `y`."""
        self.pairs.append(x[y.argsort()])
        vars(self).pop("model", None)

    def recommend(self) -> np.ndarray:
        """Where the posterior mean is highest."""
        return self.best_by(PosteriorMean(self.model), 1)[0]

    @cached_property
    def model(self) -> PairwiseGP:
        items, rows = np.unique(np.concatenate(self.pairs), axis=0, return_inverse=True)
        unit_box = Normalize(items.shape[1], bounds=torch.tensor(self.domain.bounds.T))
        model = PairwiseGP(torch.tensor(items), torch.tensor(rows.reshape(-1, 2)), input_transform=unit_box)
        fit_gpytorch_mll(PairwiseLaplaceMarginalLogLikelihood(model.likelihood, model))
        return model

    def best_by(self, acquisition: torch.nn.Module, count: int) -> np.ndarray:
        """The best `count` points together. On a table, every such group of rows is scored."""
        if self.domain.candidates is None:
            return optimize_acqf(acquisition, torch.tensor(self.domain.bounds.T), count, **SEARCH)[0].numpy()
        rows = torch.tensor(self.domain.candidates)
        groups = rows[torch.combinations(torch.arange(len(rows)), count)]
        with torch.no_grad():
            return groups[acquisition(groups).argmax()].numpy()
