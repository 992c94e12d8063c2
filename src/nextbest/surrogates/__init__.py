"""From the outcomes in a history to fitted models of them."""

from nextbest.acquisition.outcome import Outcome
from nextbest.surrogates.automatic import Automatic
from nextbest.surrogates.base import Dataset, Model

__all__ = ["Automatic", "Dataset", "Model", "Outcome"]
