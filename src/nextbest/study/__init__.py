"""The study: the one mutable object."""

from typing import TYPE_CHECKING

import lazy_loader

from nextbest.storage import is_stored as is_stored

if TYPE_CHECKING:
    from nextbest.study.study import Study as Study
else:
    # A worker process imports a module of this package, and has no use for the models.
    __getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"study": ["Study"]})
