"""botorch-rust, a compiled port of BoTorch, set up as BoTorch is here. It serves one objective on a box."""

import numpy as np
from botorch_rs.acquisition import LogExpectedImprovement
from botorch_rs.fit import fit_gpytorch_mll
from botorch_rs.mlls import ExactMarginalLogLikelihood
from botorch_rs.models import SingleTaskGP
from botorch_rs.optim import optimize_acqf

from benchmarks.peers.optimiser import Optimiser


class BoTorchRust(Optimiser):
    packages = ("botorch-rust",)

    def ask(self, count: int = 1) -> np.ndarray:
        low, width = self.domain.bounds[:, 0], np.ptp(self.domain.bounds, axis=1)
        model = SingleTaskGP((self.x - low) / width, -self.y)
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        acquisition = LogExpectedImprovement(model, best_f=-self.y.min())
        cube = np.array([np.zeros(len(low)), np.ones(len(low))])
        return low + width * optimize_acqf(acquisition, cube, count, num_restarts=10, raw_samples=512)[0]
