"""A Gaussian process averaged over its hyperparameters, with any mean, kernel, likelihood and warp."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nextbest.gp.conditioning import SPARSE_FROM, Conditioning, sorting_keys
from nextbest.gp.evidence import Evidence, Sweeps, explained
from nextbest.gp.exact import GP
from nextbest.gp.fitting import marginal_likelihood, require_part
from nextbest.gp.inputs import LARGEST, checked_bounds
from nextbest.gp.kernels.base import Kernel
from nextbest.gp.kernels.response import ResponseSurface
from nextbest.gp.layout import Layout
from nextbest.gp.likelihoods import NormalNoise
from nextbest.gp.means import Mean, ZeroMean
from nextbest.gp.mixture import AveragedPosterior
from nextbest.gp.noise import Robust
from nextbest.gp.observations import Observations
from nextbest.gp.parts import Part, ShapeParameter
from nextbest.gp.posterior import Estimator
from nextbest.gp.sampling import Sampler, WarmStart, even_normals
from nextbest.gp.warps import OutputWarp, Warping
from nextbest.numerics.arrays import Array, returned, to_device
from nextbest.numerics.threads import threads_for
from nextbest.support.errors import InvalidInput
from nextbest.support.scalars import checked_count

# Hyperparameters are learnt from at most this many points, and as many more for each input.
LEARNING_POINTS, LEARNING_POINTS_PER_INPUT = 130, 5
# The samples differ by far more than the sites would after further sweeps.
SWEEPS = Sweeps(cold=8, warm=3, settled=0.1)
# Sites that come from quadrature move in short steps, and the evidence is far too high until they have
# settled.
DAMPED_SWEEPS = Sweeps(cold=40, warm=40, settled=0.01)
# Each sample has a covariance matrix of its own.
MAX_SAMPLES = 1024
# A warp takes results up to this size. Differences between larger ones overflow.
HUGE = 1e300


class _Prepared(NamedTuple):
    """The layout for data of one size, the `model` at its start, and whether its mean is fixed."""

    layout: "Layout[Averaged]"
    model: GP
    fixed_mean: bool


@dataclass(frozen=True)
class Averaged(Part, Estimator):
    """An even mixture of copies of `model`, with `samples` sets of hyperparameters from their posterior.

    `samples` is rounded up to a power of 2. With a `spread` of 1 they differ as much as the data allow, and
    with 0 all are the mode. A `warp` is applied to the outputs, and its strength is sampled with the rest.
    """

    model: GP = field(default_factory=GP)
    samples: int = 8
    spread: ShapeParameter = 1.0
    warp: OutputWarp | None = None
    # A study fits one model again and again in one box, so the latest layout is kept.
    _layouts: dict[bytes, _Prepared] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        require_part("model", self.model, GP)
        if self.model.objective is not marginal_likelihood:
            raise InvalidInput(
                "Averaged samples by the marginal likelihood, so its model takes no objective=."
            )
        checked_count("samples", self.samples, most=MAX_SAMPLES)
        if self.warp is not None:
            require_part("warp", self.warp, OutputWarp)
        if not isinstance(self.spread, int | float) or not 0 <= self.spread <= 1:
            raise InvalidInput(f"spread must be a number from 0 to 1, not {self.spread!r}.")

    def fit(
        self,
        x: Any,
        y: Any,
        noise: Any = None,
        *,
        start: Any = None,
        censoring: Any = None,
        gradients: Any = None,
        bounds: Any = None,
        seed: int = 0,
    ) -> AveragedPosterior:
        """As `GP.fit`. One `seed` gives the same samples each time, whatever the order of the rows.

        `start` may be an earlier fit's `warm_start`. `bounds` (d, 2) is the box that inputs come from, which
        sets the default priors. Without it, the range of x does.
        """
        given = Observations.of(x, y, noise, censoring, gradients, largest=HUGE if self.warp else LARGEST)
        keys = sorting_keys(given.x)
        order = np.lexsort((given.y, keys))
        data, keys = given.rows(order), keys[order]
        is_sparse = len(order) >= SPARSE_FROM
        with threads_for(0 if is_sparse else len(data.owners)), np.errstate(over="ignore"):
            whole, layout = self._evidence(data, bounds)
            rows = _learning_rows(whole.warping, keys)
            evidence = whole.rows(rows) if len(rows) < len(order) else whole
            count = 1 if is_sparse else 1 << (self.samples - 1).bit_length()
            normals = self.spread * even_normals(
                count, len(layout.free), checked_count("seed", seed, least=0)
            )
            sampler = Sampler(evidence, layout, normals, self.spread)
            found, restarted = sampler.sample(start if isinstance(start, WarmStart) else None)
            inputs = to_device(returned(given.x, x), self.model.device)
            fit = Conditioning(whole, evidence, rows, order, keys, found, restarted)
            mode = partial(self._mode, inputs, given, bounds)
            return AveragedPosterior.of(fit, inputs, lambda values: layout.with_values(values).model, mode)

    def _mode(self, x: Array, data: Observations, bounds: Any) -> Any:
        fit = partial(replace(self, samples=1).fit, bounds=bounds) if self.warp else self.model.fit
        return fit(x, data.y, data.noise, censoring=data.censoring, gradients=data.derivatives)

    def _evidence(self, data: Observations, bounds: Any) -> tuple[Evidence, "Layout[Averaged]"]:
        """A likelihood with units of its own, such as Poisson's, takes the place of the warp."""
        found = explained(self.model, data)
        warping = self.warp.of(data) if self.warp and not found else Warping(data)
        box = data.x if bounds is None else checked_bounds(bounds, data.x.shape[1]).T
        outputs = found.guesses if found else np.array([-1.0, 1.0]) if self.warp else data.y
        scales = self.model.scales(box, outputs)
        key = np.concatenate([scales.low, scales.span, [scales.centre, scales.spread]]).tobytes()
        if not (prepared := self._layouts.get(key)):
            layout = Layout(self, scales, priors=self.model.priors)
            model = layout.bind(layout.start).model
            model.check(data.x)
            prepared = _Prepared(layout, model, not (layout.free < model.mean.size).any())
            self._layouts.clear()
            self._layouts[key] = prepared
        layout, model, fixed_mean = prepared
        sweeps = SWEEPS if isinstance(model.likelihood, NormalNoise) else DAMPED_SWEEPS
        return Evidence(model, warping, scales.spread, sweeps, found, fixed_mean), layout

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_layouts": {}}


def default_model(
    mean: Mean | None = None, kernel: Kernel | None = None, likelihood: Any = None, *, samples: int = 16
) -> Averaged:
    """The model that a study uses for a number, with any of its three parts replaced by yours."""
    model = GP(mean or ZeroMean(), kernel or ResponseSurface(), likelihood or Robust())
    return Averaged(model, samples, warp=OutputWarp())


def _learning_rows(warping: Warping, keys: Array) -> Array:
    """All rows, or else a sample: a third are the best, and the rest favour unusual inputs."""
    x, y = warping.data.x, warping.data.y
    most = LEARNING_POINTS + LEARNING_POINTS_PER_INPUT * x.shape[1]
    if len(x) <= most:
        return np.arange(len(x))
    distances = np.square((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-300)).sum(axis=1)
    lots = -np.log(np.maximum(1e3 * keys % 1, 1e-300)) / (distances + distances.mean() + 1e-300)
    best = np.lexsort((lots, -warping.sign * y))[: most // 3]
    return np.union1d(best, np.argsort(lots)[: most - most // 3])
