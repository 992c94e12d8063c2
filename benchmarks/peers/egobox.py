"""egobox's Egor at its defaults, through `suggest`."""

import egobox
import numpy as np

from benchmarks.peers.domain import Choices, Domain, Input, Interval, Levels
from benchmarks.peers.optimiser import Optimiser


class Egobox(Optimiser):
    packages = ("egobox",)

    def __init__(self, domain: Domain, seed: int) -> None:
        super().__init__(domain, seed)
        self.specs = [spec(kind) for kind in domain.inputs]
        # `suggest` makes no first design. This is the size that `minimize` chooses, counting one-hot columns.
        width = sum(len(kind.values) if isinstance(kind, Choices) else 1 for kind in domain.inputs)
        self.design_size = max(width + 1, 5)

    def ask(self, count: int = 1) -> np.ndarray:
        done = len(self.y)
        if done < self.design_size:
            whole_batches = -(-self.design_size // count) * count
            return self.snap(egobox.lhs(self.specs, whole_batches, seed=self.seed)[done : done + count])
        egor = egobox.Egor(self.specs, qei_config={"batch": count})
        # Egor keeps no state between suggestions, so one seed would give it the same starts every time.
        return self.snap(egor.suggest(self.x, self.y, seed=int(self.generator.integers(2**31))))


def spec(kind: Input) -> egobox.XSpec:
    match kind:
        case Interval(low, high):
            return egobox.XSpec(egobox.XType.FLOAT, [low, high])
        case Levels(values):
            return egobox.XSpec(egobox.XType.INT, [0, len(values) - 1])
        case Choices(values):
            return egobox.XSpec(egobox.XType.ENUM, [len(values)])
