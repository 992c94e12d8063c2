"""Which step each report of a running function or program belongs to."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from nextbest.space.scalars import is_number, shown
from nextbest.support.errors import InvalidInput

STEP = "step"


@dataclass(frozen=True)
class Step:
    """The `result` after the step with this `number`, which counts from 1."""

    number: int
    result: Any


@dataclass(frozen=True)
class Refused:
    """What a trial gives in place of a result when a `report` of a step cannot be used."""

    report: Any
    reason: str


class StepNumbers:
    """Numbers the reports of one attempt at a trial: by their own "step", or else by counting.

    If the first report's "step" is none of the study's `steps`, it counts something else, such as batches,
    and is an outcome like any other. So it is if the study's own `names` include it.
    """

    def __init__(self, steps: int, names: Collection[str], first: int = 1) -> None:
        self._steps, self._first = steps, first
        self._heeds_key = STEP not in names
        self._latest: Step | None = None

    def place(self, report: Any) -> Step:
        """The next report as a step, which lies beyond the last if the trial runs on."""
        latest = self._latest
        counted = latest.number + 1 if latest else self._first
        stated = report.get(STEP) if isinstance(report, Mapping) else None
        is_in_range = is_number(stated) and stated in range(1, self._steps + 1)
        if stated is not None and not is_in_range and latest is None:
            self._heeds_key = False
        if stated is None or not self._heeds_key:
            self._latest = Step(counted, report)
            return self._latest
        if not is_in_range and not (is_number(stated) and stated == counted):
            raise InvalidInput(
                f"Steps count from 1 to {self._steps}, so {shown(stated)} is not one of them. "
                f"If {STEP!r} counts something else, give it another name."
            )
        step = Step(int(stated), {name: value for name, value in report.items() if name != STEP})
        if latest and step.number <= latest.number:
            # A closing summary may repeat the latest step, or give the final result after the last.
            is_repeat = step.number == latest.number and repr(step.result) == repr(latest.result)
            if not (is_repeat or step.number == self._steps):
                raise InvalidInput(
                    f"Step {latest.number} gave {shown(latest.result)}, and then step {step.number} gave "
                    f"{shown(step.result)}. Give one result for each step, in order."
                )
            step = step if is_repeat else Step(counted, step.result)
        self._latest = step
        return step
