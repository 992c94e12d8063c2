"""How advice refers to trials: by their ids, or by their names or rows in the sheet that they came from."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from nextbest.history import Trial
from nextbest.support.formatting import format_list


@dataclass(frozen=True)
class Naming:
    """`rows` has the sheet's row of each trial, in the order of their ids. Without a sheet it is empty.

    `names` are the user's own, and may be blank. `details` are their other texts, by heading.
    """

    rows: Sequence[int | str] = ()
    names: Sequence[str] = ()
    details: Sequence[Mapping[str, str]] = ()

    @cached_property
    def noun(self) -> str:
        """What a `number` counts."""
        return "run" if any(self.names) else "row" if self.rows else "trial"

    def number(self, trial: Trial) -> int | str:
        """The trial's name, or its row, or its id. A name that is blank or shared gets the row too."""
        if not any(self._counts):
            return self.rows[trial.id] if self.rows else trial.id
        name = self.names[trial.id]
        return name if name and self._counts[name] == 1 else f"{name} in row {self.rows[trial.id]}".strip()

    def described(self, trial: Trial) -> Mapping[str, str]:
        """The trial's `details`."""
        return self.details[trial.id] if self.details else {}

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(self.names)

    def __call__(self, *trials: Trial) -> str:
        """As in "row 23", or "trials 4, 7 and 9"."""
        return (
            f"{self.noun}{'s' * (len(trials) > 1)} {format_list([str(self.number(each)) for each in trials])}"
        )


BY_ID = Naming()
