"""Gaussian processes on arrays, usable without a study."""

from typing import TYPE_CHECKING

import lazy_loader


if TYPE_CHECKING:
    from nextbest.gp.approximate import ApproximatePosterior as ApproximatePosterior
    from nextbest.gp.averaged import Averaged as Averaged, default_model as default_model
    from nextbest.gp.exact import GP as GP, ExactPosterior as ExactPosterior
    from nextbest.gp.independent import Independent as Independent
    from nextbest.gp.kernels.base import Constant as Constant, Kernel as Kernel, NoSpectrum as NoSpectrum
    from nextbest.gp.kernels.structured import Quadratic as Quadratic
    from nextbest.gp.kernels.response import ResponseSurface as ResponseSurface
    from nextbest.gp.kernels.sources import MultiSource as MultiSource
    from nextbest.gp.kernels.stationary import (
        RBF as RBF,
        Matern as Matern,
        RationalQuadratic as RationalQuadratic,
        Stationary as Stationary,
    )
    from nextbest.gp.kernels.structured import (
        Categorical as Categorical,
        Linear as Linear,
        Periodic as Periodic,
        Tanimoto as Tanimoto,
        Tasks as Tasks,
    )
    from nextbest.gp.kernels.structured import InputWarped as InputWarped
    from nextbest.gp.likelihoods import (
        Bernoulli as Bernoulli,
        Gaussian as Gaussian,
        Likelihood as Likelihood,
        Poisson as Poisson,
        StudentT as StudentT,
    )
    from nextbest.gp.means import (
        ConstantMean as ConstantMean,
        DomeMean as DomeMean,
        LinearMean as LinearMean,
        Mean as Mean,
        ZeroMean as ZeroMean,
    )
    from nextbest.gp.mixture import AveragedPosterior as AveragedPosterior
    from nextbest.gp.multitask.model import MultiTaskGP as MultiTaskGP
    from nextbest.gp.multitask.posterior import MultiTaskPosterior as MultiTaskPosterior
    from nextbest.gp.noise import Robust as Robust
    from nextbest.gp.fitting import (
        leave_one_out as leave_one_out,
        marginal_likelihood as marginal_likelihood,
    )
    from nextbest.gp.fitting import BFGS as BFGS, LBFGS as LBFGS, Adam as Adam
    from nextbest.gp.parts import Fixed as Fixed, Learnt as Learnt
    from nextbest.gp.posterior import Posterior as Posterior, Prediction as Prediction
    from nextbest.gp.preference.likelihoods import Logit as Logit, Probit as Probit
    from nextbest.gp.preference.model import (
        PreferenceGP as PreferenceGP,
        PreferencePosterior as PreferencePosterior,
        utility_kernel as utility_kernel,
    )
    from nextbest.gp.priors import Gamma as Gamma, LogNormal as LogNormal, Normal as Normal
    from nextbest.gp.sparse import SparseGP as SparseGP, SparsePosterior as SparsePosterior
    from nextbest.gp.surrogate import Surrogate as Surrogate
    from nextbest.gp.warps import OutputWarp as OutputWarp
else:
    # A study needs only a few of these modules, so each name is loaded when it is first used.
    __getattr__, __dir__, __all__ = lazy_loader.attach(
        __name__,
        submod_attrs={
            "approximate": ["ApproximatePosterior"],
            "averaged": ["Averaged", "default_model"],
            "exact": ["GP", "ExactPosterior"],
            "fitting": ["BFGS", "LBFGS", "Adam", "leave_one_out", "marginal_likelihood"],
            "independent": ["Independent"],
            "kernels.base": ["Constant", "Kernel", "NoSpectrum"],
            "kernels.response": ["ResponseSurface"],
            "kernels.sources": ["MultiSource"],
            "kernels.stationary": ["RBF", "Matern", "RationalQuadratic", "Stationary"],
            "kernels.structured": [
                "Categorical",
                "InputWarped",
                "Linear",
                "Periodic",
                "Quadratic",
                "Tanimoto",
                "Tasks",
            ],
            "likelihoods": ["Bernoulli", "Gaussian", "Likelihood", "Poisson", "StudentT"],
            "means": ["ConstantMean", "DomeMean", "LinearMean", "Mean", "ZeroMean"],
            "mixture": ["AveragedPosterior"],
            "multitask.model": ["MultiTaskGP"],
            "multitask.posterior": ["MultiTaskPosterior"],
            "noise": ["Robust"],
            "parts": ["Fixed", "Learnt"],
            "posterior": ["Posterior", "Prediction"],
            "preference.likelihoods": ["Logit", "Probit"],
            "preference.model": ["PreferenceGP", "PreferencePosterior", "utility_kernel"],
            "priors": ["Gamma", "LogNormal", "Normal"],
            "sparse": ["SparseGP", "SparsePosterior"],
            "surrogate": ["Surrogate"],
            "warps": ["OutputWarp"],
        },
    )
