"""What a study wants and what has happened in it, as immutable records."""

from nextbest.history.goals import Goal, Maximize, Minimize, Objective, Preference
from nextbest.history.kinds import Above, Below, Binary, Bounded
from nextbest.history.records import Comparison, History
from nextbest.history.trials import Trial

__all__ = [
    "Above",
    "Below",
    "Binary",
    "Bounded",
    "Comparison",
    "Goal",
    "History",
    "Maximize",
    "Minimize",
    "Objective",
    "Preference",
    "Trial",
]
