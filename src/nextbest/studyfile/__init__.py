"""A study as one small TOML file."""

from typing import TYPE_CHECKING

from nextbest.support.lazy import lazy_exports

if TYPE_CHECKING:
    from nextbest.studyfile.loading import StudyFile, load_study
else:
    __getattr__, __dir__ = lazy_exports(__name__, ".loading")

__all__ = ["StudyFile", "load_study"]
