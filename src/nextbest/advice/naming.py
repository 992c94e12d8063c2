"""How advice refers to trials: by their ids, or by the rows of the sheet that they came from."""

from collections.abc import Sequence
from dataclasses import dataclass

from nextbest.history import Trial
from nextbest.support.formatting import format_list


@dataclass(frozen=True)
class Naming:
    """`rows` has the sheet's row of each trial, in the order of their ids. Without a sheet it is empty."""

    rows: Sequence[int | str] = ()

    @property
    def noun(self) -> str:
        """What a `number` counts."""
        return "row" if self.rows else "trial"

    def number(self, trial: Trial) -> int | str:
        """The trial's row, or else its id."""
        return self.rows[trial.id] if self.rows else trial.id

    def __call__(self, *trials: Trial) -> str:
        """As in "row 23", or "trials 4, 7 and 9"."""
        return (
            f"{self.noun}{'s' * (len(trials) > 1)} {format_list([str(self.number(each)) for each in trials])}"
        )


BY_ID = Naming()
