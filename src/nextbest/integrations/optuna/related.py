"""Earlier Optuna studies, as related campaigns of a new one."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.study import StudyDirection

from nextbest import InvalidInput, Study
from nextbest.integrations.optuna.outline import Outline
from nextbest.integrations.optuna.results import is_complete
from nextbest.space.scalars import shown

logger = logging.getLogger(__name__)


class Related(NamedTuple):
    """The `settings` of a study's completed trials, and their values as `gains`, by objective."""

    name: str
    settings: Sequence[Mapping[str, Any]]
    gains: Sequence[Sequence[float]]

    @classmethod
    def of(cls, study: object) -> "Related":
        if not isinstance(study, optuna.Study):
            raise InvalidInput(f"learn_from takes an Optuna study or a list of them, not {shown(study)}.")
        trials = list(filter(is_complete, study.get_trials(deepcopy=False)))
        if not trials:
            raise InvalidInput(f"The study {study.study_name!r} has no completed trial to learn from.")
        signs = [1 if each == StudyDirection.MAXIMIZE else -1 for each in study.directions]
        gains = [[sign * each.values[index] for each in trials] for index, sign in enumerate(signs)]
        return cls(study.study_name, [each.params for each in trials], gains)

    def teach(self, study: Study, outline: Outline) -> None:
        """Objectives are matched in order. Optuna shows a space by degrees, so no overlap is only logged."""
        import pandas as pd

        columns = {}
        for name, distribution in outline.distributions.items():
            cells = [setting.get(name) for setting in self.settings]
            if isinstance(distribution, CategoricalDistribution):
                cells = [
                    distribution.choices.index(each) if each in distribution.choices else None
                    for each in cells
                ]
            columns[outline.aliases[name]] = cells
        for objective, gains in zip(study.goal.objectives, self.gains, strict=False):
            columns[objective.name] = [objective.sign * gain for gain in gains]
        try:
            study.learn_from(pd.DataFrame(columns, dtype=object))
        except InvalidInput:
            message = (
                "Nothing is learnt from the study %r: it varies none of %s, or its values are all equal."
            )
            logger.warning(message, self.name, list(outline.distributions))
