"""BoTorch as its documentation sets it up: SingleTaskGP, with LogEI.

Noise, batches and outcome constraints take qLogNEI, and several objectives qLogNEHVI.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction, LogExpectedImprovement, qLogNoisyExpectedImprovement
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.acquisition.objective import GenericMCObjective
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.transforms.input import NumericToCategoricalEncoding
from botorch.optim import optimize_acqf, optimize_acqf_discrete
from botorch.optim.optimize_mixed import optimize_acqf_mixed_alternating
from gpytorch.mlls import ExactMarginalLogLikelihood

from benchmarks.peers.domain import Choices, Domain, Interval, Levels
from benchmarks.peers.optimiser import Optimiser

# BoTorch has no defaults for these. The first design is as large as Optuna's; the search is the tutorials'.
DESIGN_SIZE = 10
SEARCH = {"num_restarts": 10, "raw_samples": 512}


class BoTorch(Optimiser):
    packages = ("botorch", "gpytorch", "torch", "scipy")

    def __init__(self, domain: Domain, seed: int) -> None:
        super().__init__(domain, seed)
        torch.manual_seed(seed)
        self.sobol = torch.quasirandom.SobolEngine(len(domain.inputs), scramble=True, seed=seed)
        # The model sees the unit cube, except that choices keep their indices.
        self.low, self.width = domain.bounds[:, 0], np.ptp(domain.bounds, axis=1)
        self.width[domain.columns(Choices)] = 1

    def ask(self, count: int = 1) -> np.ndarray:
        if len(self.y) < DESIGN_SIZE:
            return self.snap(self.domain.from_unit(self.sobol.draw(count, dtype=torch.float64).numpy()))
        points = self.low + self.width * self.maximise(self.acquisition(count), count).detach().numpy()
        levels = self.domain.columns(Levels)
        points[:, levels] = points[:, levels].round()
        return self.snap(np.clip(points, *self.domain.bounds.T))

    def acquisition(self, count: int) -> AcquisitionFunction:
        model, tried, domain = self.fit(), self.encode(self.x), self.domain
        if domain.objectives > 1:
            reference = (-domain.reference).tolist()
            return qLogNoisyExpectedHypervolumeImprovement(model, reference, tried, prune_baseline=True)
        if domain.limits:
            # The model is of the negated outcomes.
            limits = [lambda y, column=column: -y[..., column + 1] for column in range(domain.limits)]
            first = GenericMCObjective(lambda y, X=None: y[..., 0])
            return qLogNoisyExpectedImprovement(model, tried, objective=first, constraints=limits)
        if count == 1 and not domain.noisy:
            return LogExpectedImprovement(model, best_f=torch.tensor(-self.y.min()))
        return qLogNoisyExpectedImprovement(model, X_baseline=tried)

    def recommend(self) -> np.ndarray:
        """The observed point with the best posterior mean."""
        return self.x[int(self.fit().posterior(self.encode(self.x)).mean.argmax())]

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means and standard deviations, each (n,), at points (n, d)."""
        model = self.fit()
        with torch.no_grad():
            posterior = model.posterior(self.encode(x))
            return -posterior.mean.numpy().ravel(), posterior.variance.sqrt().numpy().ravel()

    def encode(self, x: np.ndarray) -> torch.Tensor:
        return torch.tensor((x - self.low) / self.width)

    def fit(self, **options: Any) -> SingleTaskGP:
        x, y = self.encode(self.x), torch.tensor(-self.y)
        counts = {column: len(values) for column, values in self.values_of(Choices).items()}
        encoders = {
            column: partial(torch.nn.functional.one_hot, num_classes=n) for column, n in counts.items()
        }
        one_hot = NumericToCategoricalEncoding(x.shape[1], counts, encoders) if counts else None
        model = SingleTaskGP(x, y, input_transform=one_hot, **options)
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        return model

    def maximise(self, acquisition: AcquisitionFunction, count: int) -> torch.Tensor:
        if self.domain.candidates is not None:
            return optimize_acqf_discrete(acquisition, count, self.encode(self.untried()))[0]
        bounds = self.encode(self.domain.bounds.T)
        if all(isinstance(kind, Interval) for kind in self.domain.inputs):
            return optimize_acqf(acquisition, bounds, count, **SEARCH)[0]
        discrete = {"discrete_dims": self.values_of(Levels), "cat_dims": self.values_of(Choices)}
        return optimize_acqf_mixed_alternating(acquisition, bounds, q=count, **discrete)[0]

    def values_of(self, kind: type[Levels | Choices]) -> dict[int, list[float]]:
        return {
            column: (np.arange(len(self.domain.inputs[column].values)) / self.width[column]).tolist()
            for column in self.domain.columns(kind)
        }
