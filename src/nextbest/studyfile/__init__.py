"""A study as one small TOML file."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from nextbest.studyfile.loading import StudyFile as StudyFile, load_study as load_study
else:
    # `nextbest init` only writes a study file, and has no use for the models.
    __getattr__, __dir__, __all__ = lazy_loader.attach(
        __name__, submod_attrs={"loading": ["StudyFile", "load_study"]}
    )
