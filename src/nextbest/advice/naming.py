"""How advice refers to trials: by their ids, or by their names or rows in the sheet that they came from."""

import re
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
        name, row = self.names[trial.id], self.rows[trial.id]
        return name if name and self._counts[name] == 1 else f"{name} in row {row}" if name else f"row {row}"

    def described(self, trial: Trial) -> Mapping[str, str]:
        """The trial's `details`."""
        return self.details[trial.id] if self.details else {}

    def retold(self, reason: str) -> str:
        """The `reason` for a suggestion, with any trial in it called as the user calls it."""
        return re.sub(r"\btrial (\d+)", self._renamed, reason)

    def _renamed(self, mention: re.Match[str]) -> str:
        return self(Trial(int(mention[1]), {})) if int(mention[1]) < len(self.rows) else mention[0]

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(self.names)

    def __call__(self, *trials: Trial) -> str:
        """As in "row 23", or "trials 4, 7 and 9"."""
        if self.noun == "run" and not any(self.names[each.id] for each in trials):
            return Naming(self.rows)(*trials)
        numbers = format_list([str(self.number(each)) for each in trials])
        return f"{self.noun}{'s' * (len(trials) > 1)} {numbers}"


BY_ID = Naming()
