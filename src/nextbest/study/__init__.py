"""The study: the one mutable object."""

from typing import TYPE_CHECKING

from nextbest.support.lazy import lazy_exports

if TYPE_CHECKING:
    from nextbest.storage import is_stored
    from nextbest.study.study import Study
else:
    __getattr__, __dir__ = lazy_exports(__name__, "..storage .study")

__all__ = ["Study", "is_stored"]
