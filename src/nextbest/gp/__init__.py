"""Gaussian processes on arrays, usable without a study."""

from typing import TYPE_CHECKING

from nextbest.support.lazy import lazy_exports

if TYPE_CHECKING:
    from nextbest.gp.approximate import ApproximatePosterior
    from nextbest.gp.averaged import Averaged, default_model
    from nextbest.gp.exact import GP, ExactPosterior
    from nextbest.gp.independent import Independent
    from nextbest.gp.kernels.base import Constant, Kernel, NoSpectrum
    from nextbest.gp.kernels.quadratic import Quadratic
    from nextbest.gp.kernels.response import ResponseSurface
    from nextbest.gp.kernels.sources import MultiSource
    from nextbest.gp.kernels.stationary import RBF, Matern, RationalQuadratic, Stationary
    from nextbest.gp.kernels.structured import Categorical, Linear, Periodic, Tanimoto, Tasks
    from nextbest.gp.kernels.warped import InputWarped
    from nextbest.gp.likelihoods import Bernoulli, Gaussian, Likelihood, Poisson, StudentT
    from nextbest.gp.means import ConstantMean, LinearMean, Mean, ZeroMean
    from nextbest.gp.mixture import AveragedPosterior
    from nextbest.gp.multitask.model import MultiTaskGP, MultiTaskPosterior
    from nextbest.gp.noise import Robust
    from nextbest.gp.objectives import leave_one_out, marginal_likelihood
    from nextbest.gp.optimizers import BFGS, LBFGS, Adam
    from nextbest.gp.parts import Fixed, Learnt
    from nextbest.gp.posterior import Posterior, Prediction
    from nextbest.gp.preference.likelihoods import Logit, Probit
    from nextbest.gp.preference.model import PreferenceGP, PreferencePosterior
    from nextbest.gp.preference.utility import DomeMean, utility_kernel
    from nextbest.gp.priors import Gamma, LogNormal, Normal
    from nextbest.gp.sparse import SparseGP, SparsePosterior
    from nextbest.gp.surrogate import Surrogate
    from nextbest.gp.warps import OutputWarp
else:
    __getattr__, __dir__ = lazy_exports(
        __name__,
        ".priors .parts .means .posterior .kernels.base .kernels.stationary .kernels.structured "
        ".kernels.quadratic .kernels.warped .likelihoods .objectives .optimizers .surrogate .exact "
        ".warps .noise .kernels.response .kernels.sources .mixture .averaged "
        ".approximate .independent .sparse .multitask.model .preference.likelihoods "
        ".preference.utility .preference.model",
    )

__all__ = [
    "BFGS",
    "GP",
    "LBFGS",
    "RBF",
    "Adam",
    "ApproximatePosterior",
    "Averaged",
    "AveragedPosterior",
    "Bernoulli",
    "Categorical",
    "Constant",
    "ConstantMean",
    "DomeMean",
    "ExactPosterior",
    "Fixed",
    "Gamma",
    "Gaussian",
    "Independent",
    "InputWarped",
    "Kernel",
    "Learnt",
    "Likelihood",
    "Linear",
    "LinearMean",
    "LogNormal",
    "Logit",
    "Matern",
    "Mean",
    "MultiSource",
    "MultiTaskGP",
    "MultiTaskPosterior",
    "NoSpectrum",
    "Normal",
    "OutputWarp",
    "Periodic",
    "Poisson",
    "Posterior",
    "Prediction",
    "PreferenceGP",
    "PreferencePosterior",
    "Probit",
    "Quadratic",
    "RationalQuadratic",
    "ResponseSurface",
    "Robust",
    "SparseGP",
    "SparsePosterior",
    "Stationary",
    "StudentT",
    "Surrogate",
    "Tanimoto",
    "Tasks",
    "ZeroMean",
    "default_model",
    "leave_one_out",
    "marginal_likelihood",
    "utility_kernel",
]
