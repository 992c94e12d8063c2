"""What a study wants and what has happened in it, as immutable records."""

from nextbest.history.goals import Goal, Maximize, Minimize, Objective, Preference
from nextbest.history.records import Comparison, History, Trial

__all__ = ["Comparison", "Goal", "History", "Maximize", "Minimize", "Objective", "Preference", "Trial"]
