"""What was suggested for a sheet, when, why and with what forecast. It lies beside the study file.

A row is matched to its suggestion by its setting, so the sheet needs no column for it and may be sorted.
The record holds no result that the sheet lacks, so a study works the same without it.
"""

import logging
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel, ValidationError

from nextbest import Study, Trial
from nextbest.advice.forecasts import Chance, Forecast
from nextbest.front.briefing import forecasts, naming_of
from nextbest.history.trials import json_text, plain_data

if TYPE_CHECKING:
    from nextbest.studyfile import StudyFile

logger = logging.getLogger("nextbest")

# A setting that was copied by hand from the screen is within this share of each range.
AS_TYPED = 1e-4


class Suggested(BaseModel):
    """One suggestion. `earlier` are the results that its setting had already, which it did not lead to."""

    time: datetime
    params: dict[str, Any]
    reason: str
    predicted: dict[str, tuple[float | None, float | None, float | None]]
    chances: list[str]
    earlier: list[dict[str, Any]]

    @property
    def forecasts(self) -> dict[str, Forecast]:
        """What was expected then, by outcome."""
        numbers = {name: np.array(each, dtype=float).tolist() for name, each in self.predicted.items()}
        return {name: (Chance if name in self.chances else Forecast)(*each) for name, each in numbers.items()}


def path_of(file: "StudyFile") -> Path:
    return file.path.with_suffix(".suggested.jsonl")


def keep(file: "StudyFile", study: Study, trials: Sequence[Trial]) -> None:
    """Add `trials`, which were just suggested. If that fails, it is said, and they stand all the same."""
    predicted, now = forecasts(study, [each.params for each in trials]), datetime.now().astimezone()
    naming = naming_of(file)
    ended = [each for each in study.trials if each.state in ("done", "failed")]
    lines = (
        {
            "time": now.isoformat(timespec="seconds"),
            "params": trial.params,
            "reason": naming.retold(trial.reason),
            "predicted": {name: each[row] for name, each in predicted.items()},
            "chances": [name for name, each in predicted.items() if isinstance(each[row], Chance)],
            "earlier": [each.readings for each in at_setting],
        }
        for row, (trial, at_setting) in enumerate(zip(trials, _at(study, trials, ended), strict=True))
    )
    # A line that a crash has cut short must not run into the first of these.
    text = "".join(f"\n{json_text(line)}" for line in lines)
    try:
        with path_of(file).open("a", encoding="utf-8") as record:
            record.write(text)
    except OSError as error:
        logger.warning("These suggestions are not on record: %s", error)


def suggested_for(file: "StudyFile", study: Study) -> dict[int, Suggested]:
    """By id, the latest suggestion that each trial can have come from."""
    path, entries = path_of(file), []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), 1):
        try:
            entries += [Suggested.model_validate_json(line)] if line.strip() else []
        except ValidationError:
            logger.warning("Line %d of %s is damaged, and is passed over.", number, path)
    found: dict[int, Suggested] = {}
    entries = [each for each in reversed(entries) if each.params.keys() <= {*study.space.names}]
    for entry, trials in zip(entries, _at(study, entries, study.trials), strict=True):
        earlier = list(entry.earlier)
        for trial in trials:
            if trial.state != "pending" and (readings := plain_data(trial.readings)) in earlier:
                earlier.remove(readings)
            elif found.setdefault(trial.id, entry) is entry:
                break
    return found


def _at(study: Study, wanted: Sequence[Trial | Suggested], trials: Sequence[Trial]) -> list[list[Trial]]:
    """For each of the `wanted`, the `trials` at its setting."""

    def places(entries: Sequence[Trial | Suggested]) -> Any:
        settings: list[Mapping[str, Any]] = [each.params for each in entries]
        return study.space.features(study.space.encode(settings))

    known = places(trials)
    rows = (np.flatnonzero((np.abs(known - place) < AS_TYPED).all(axis=1)) for place in places(wanted))
    return [[trials[row] for row in each.tolist()] for each in rows]
