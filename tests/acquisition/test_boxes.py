import moocore
import numpy as np
import pytest

from nextbest.acquisition.boxes import INFINITY, undominated


def volume_below(boxes, world, corner):
    """The boxes' volume between the reference and `corner`."""
    sides = []
    for levels, lower, upper, top in zip(boxes.levels, boxes.lower, boxes.upper, corner, strict=True):
        ends = np.where(upper[world] == INFINITY, np.inf, levels[world][upper[world]])
        sides.append(np.maximum(np.minimum(ends, top) - levels[world][lower[world]], 0))
    return np.prod(sides, axis=0)[boxes.real[world]].sum()


@pytest.mark.parametrize("objectives", [2, 3, 4])
@pytest.mark.parametrize("levels", [None, 4, 2], ids=["distinct", "ties", "mostly ties"])
@pytest.mark.parametrize("count", [1, 5, 30])
def test_boxes_hold_exactly_the_hypervolume_that_a_point_would_add(objectives, levels, count):
    rng = np.random.default_rng(count)
    values = np.abs(rng.standard_normal((4, count, objectives)))
    values /= np.linalg.norm(values, axis=-1, keepdims=True)
    values = values if levels is None else np.round(values * levels) / levels
    reference = np.linspace(-0.2, 0.1, objectives)
    boxes = undominated(values, reference)
    for world, front in enumerate(values):
        before = moocore.hypervolume(front, ref=reference, maximise=True)
        for point in [*rng.uniform(0, 1.2, (6, objectives)), front[0], np.full(objectives, 2.0)]:
            after = moocore.hypervolume(np.vstack([front, point]), ref=reference, maximise=True)
            assert volume_below(boxes, world, point) == pytest.approx(after - before, abs=1e-10)


@pytest.mark.parametrize("values", [np.empty((1, 0, 3)), np.full((1, 2, 3), -np.inf)])
def test_without_a_front_everything_above_the_reference_is_open(values):
    assert volume_below(undominated(values, np.zeros(3)), 0, [1, 2, 3]) == 6
