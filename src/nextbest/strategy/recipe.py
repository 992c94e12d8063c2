"""The default model of one outcome."""

from typing import Any

from nextbest.acquisition.belief import is_noisy
from nextbest.acquisition.outcome import Outcome
from nextbest.gp import BFGS, GP, Matern
from nextbest.gp.parts import flat
from nextbest.strategy.warps import Bend


def fit_default(
    view: Any, points: Any, values: Any, noise: Any, sign: float, bendable: bool, memory: Any, device: Any
) -> tuple[Outcome, Any]:
    warp = Bend.spanning(values, sign)
    y = warp.forward(values)
    model = GP(kernel=Matern(), optimizer=BFGS(), device=device)
    posterior = model.fit(view(points), y, noise / abs(warp.best - warp.worst) / warp.spread, start=memory)
    return Outcome(posterior, view, warp, noisy=is_noisy(posterior.noise_variance, y)), flat(
        *posterior.hyperparameters.values()
    ).tolist()
