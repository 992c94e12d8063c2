"""The study: the one mutable object."""

from nextbest.storage import is_stored
from nextbest.study.study import Study

__all__ = ["Study", "is_stored"]
