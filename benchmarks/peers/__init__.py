"""nextbest and its peers behind one ask-and-tell interface. Each library is imported only when it is loaded.

optimiser = load("optuna-gp")(Domain.box(bounds), 0)
optimiser.tell(x, y)
optimiser.ask(1)
"""

from pkgutil import resolve_name

from benchmarks.peers.domain import Choices, Domain, Interval, Levels
from benchmarks.peers.optimiser import Factory, Optimiser

__all__ = ["ADAPTERS", "Choices", "Domain", "Factory", "Interval", "Levels", "Optimiser", "load"]

ADAPTERS = {
    "nextbest": "nextbest:Nextbest",
    "optuna-gp": "optuna:OptunaGP",
    "optuna-tpe": "optuna:OptunaTPE",
    "optuna-cmaes": "optuna:OptunaCMAES",
    "egobox": "egobox:Egobox",
    "botorch": "botorch:BoTorch",
    "botorch-rust": "botorch_rust:BoTorchRust",
    "botorch-pairwise": "botorch_duels:Duels",
    "random": "random:RandomSearch",
}


def load(name: str) -> type[Optimiser]:
    """The adapter called `name` in `ADAPTERS`, or any other here as "module:Class"."""
    return resolve_name(f"{__name__}.{ADAPTERS.get(name, name)}")
