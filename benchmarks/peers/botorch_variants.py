"""BoTorch with one part swapped, for one objective over a box."""

from collections.abc import Callable

import numpy as np
import torch
from botorch import acquisition as acquisitions
from botorch.acquisition import AcquisitionFunction
from botorch.acquisition.analytic import LogProbabilityOfImprovement
from botorch.acquisition.max_value_entropy_search import qLowerBoundMaxValueEntropy
from botorch.acquisition.thompson_sampling import PathwiseThompsonSampling
from botorch.fit import fit_gpytorch_mll
from botorch.models import KroneckerMultiTaskGP, SingleTaskGP
from botorch.optim import optimize_acqf
from botorch.sampling import IIDNormalSampler
from gpytorch.kernels import Kernel, ScaleKernel
from gpytorch.mlls import ExactMarginalLogLikelihood

from benchmarks.peers.botorch import SEARCH, BoTorch
from benchmarks.peers.domain import Domain

COMPOSITE_SAMPLES = 128
# Joint samples of every outcome are large, so few starts are scored at a time.
KRONECKER_SEARCH = {**SEARCH, "options": {"batch_limit": 5, "maxiter": 200, "init_batch_limit": 5}}


class PI(BoTorch):
    def acquisition(self, count: int) -> AcquisitionFunction:
        return LogProbabilityOfImprovement(self.fit(), best_f=-self.y.min())


class UCB(BoTorch):
    def acquisition(self, count: int) -> AcquisitionFunction:
        return acquisitions.UpperConfidenceBound(self.fit(), beta=4.0)


class Thompson(BoTorch):
    def acquisition(self, count: int) -> AcquisitionFunction:
        return PathwiseThompsonSampling(self.fit())


class MaxValueEntropy(BoTorch):
    def acquisition(self, count: int) -> AcquisitionFunction:
        return qLowerBoundMaxValueEntropy(self.fit(), torch.rand(1000, len(self.low), dtype=torch.float64))


class Cauchy(Kernel):
    has_lengthscale = True

    def forward(self, a: torch.Tensor, b: torch.Tensor, **options: bool) -> torch.Tensor:
        return 1 / (
            1 + self.covar_dist(a / self.lengthscale, b / self.lengthscale, square_dist=True, **options)
        )


class OwnKernel(BoTorch):
    def fit(self) -> SingleTaskGP:
        return super().fit(covar_module=ScaleKernel(Cauchy(ard_num_dims=len(self.low))))


class Capped(BoTorch):
    """The inputs, in the unit cube, sum to at most `total`."""

    def __init__(self, domain: Domain, seed: int, total: float) -> None:
        super().__init__(domain, seed)
        count = len(domain.inputs)
        self.cap = (torch.arange(count), -torch.ones(count, dtype=torch.float64), -total)

    def maximise(self, acquisition: AcquisitionFunction, count: int) -> torch.Tensor:
        bounds = self.encode(self.domain.bounds.T)
        return optimize_acqf(acquisition, bounds, count, inequality_constraints=[self.cap], **SEARCH)[0]


class Composite(BoTorch):
    """Maximises `score(outcomes, torch)`, with an independent GP for each outcome."""

    model = SingleTaskGP

    def __init__(self, domain: Domain, seed: int, score: Callable) -> None:
        super().__init__(domain, seed)
        self.score = score

    def acquisition(self, count: int) -> AcquisitionFunction:
        model = self.model(self.encode(self.x), torch.tensor(self.y))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        return acquisitions.qLogExpectedImprovement(
            model,
            best_f=self.score(self.y, np).max(),
            sampler=IIDNormalSampler(torch.Size([COMPOSITE_SAMPLES])),
            objective=acquisitions.GenericMCObjective(lambda y, X=None: self.score(y, torch)),
        )


class Kronecker(Composite):
    model = KroneckerMultiTaskGP

    def maximise(self, acquisition: AcquisitionFunction, count: int) -> torch.Tensor:
        return optimize_acqf(acquisition, self.encode(self.domain.bounds.T), count, **KRONECKER_SEARCH)[0]
