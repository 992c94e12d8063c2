"""A study as one small TOML file."""

from nextbest.studyfile.loading import StudyFile, load_study

__all__ = ["StudyFile", "load_study"]
