import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from nextbest.space import Categorical, Integer, Ordinal, Real, Space
from nextbest.support.errors import InvalidInput

SPACE = Space(
    {
        "lr": Real(1e-5, 1e-1, log=True),
        "kind": Categorical(["a", "b", "c"]),
        "depth": Integer(2, 12, when="kind == 'b'"),
        "size": Ordinal(["S", "M", "L"]),
        "flag": Categorical([False, True], when="kind != 'a'"),
    }
)


def test_a_plain_space_is_seen_as_it_is():
    points = np.zeros((3, 2))
    assert Space({"a": Real(0, 1), "b": Integer(0, 5)}).features(points) is points


def test_layout_and_users_units():
    features = SPACE.features
    assert features.groups.tolist() == [0, 1, 1, 1, 2, 3, 4, 5]
    assert features.owners.tolist() == [0, 1, 1, 1, 2, 2, 3, 4]
    assert np.flatnonzero(features.numeric).tolist() == [0, 4, 6]
    seen = features(SPACE.encode([{"lr": 0.01, "kind": "b", "depth": 5, "size": "L", "flag": True}]))
    np.testing.assert_allclose(features.offset + features.unit * seen, [[-2, 0, 1, 0, 5, 1, 2, 1]])


def test_choices_are_one_apart_and_a_retired_one_is_between():
    distances = pdist(Space({"c": Categorical([*"abc"])}).features(np.array([[-1.0], [0], [1], [2]])))
    np.testing.assert_allclose(distances, [3**-0.5] * 3 + [1] * 3)


def test_inactive_values_are_not_seen():
    first, second = SPACE.features(np.array([[0.2, 0, 0.1, 1, 0], [0.2, 0, 0.9, 1, 1]]))
    np.testing.assert_array_equal(first, second)


def test_pullback_agrees_with_finite_differences():
    rng = np.random.default_rng(0)
    points, gradient = SPACE.region().sample(20, rng), rng.normal(size=(20, 8))
    slopes = [
        np.vecdot(SPACE.features(points + step) - SPACE.features(points - step), gradient) / 2e-6
        for step in 1e-6 * np.eye(5)
    ]
    np.testing.assert_allclose(SPACE.features.pullback(points, gradient), np.transpose(slopes), atol=1e-8)


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"mass": [5, 9, 1, 2], "same": 1.0, "smiles": "C"}, index=[*"czab"]),
        pd.DataFrame({"name": [*"cab"], "mass": [5, 1, 2]}),
        pd.DataFrame({"mass": pd.array([1, 2, 5], dtype="Int64")}),
        {"c": [5], "a": [1], "b": [2]},
        {"c": {"mass": 5}, "a": {"mass": 1}, "b": {"mass": 2}},
        {"mass": [1, 2, 5]},
        [[1, "x"], [2, "y"], [5, "z"]],
        np.array([[1.0], [2], [5]]),
        [1, 2, 5],
    ],
)
def test_descriptors_come_in_many_forms(table):
    assert Categorical([*"abc"], descriptors=table).descriptors == ((1,), (2,), (5,))


def test_a_blank_descriptor_is_the_mean():
    assert Categorical([*"abc"], descriptors=[1, None, 5]).descriptors == ((1,), (3,), (5,))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"mass": [1, 2, 3]}, index=["a", "b", "C"]), "0 rows for 'c'. Did you mean 'C'"),
        ([[1], [2]], "2 rows for 3 choices"),
        ([[1], [2], [3, 4]], "equally long"),
        ({"mass": ["1", "2", "3"]}, "no column of numbers"),
        ("file.csv", "list or a table"),
    ],
)
def test_unusable_descriptors_are_refused(table, message):
    with pytest.raises(InvalidInput, match=message):
        Categorical([*"abc"], descriptors=table)


def test_hundreds_of_descriptors_reduce_to_what_they_share():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(30, 3))
    table = (hidden @ rng.normal(size=(3, 400)) + 0.05 * rng.normal(size=(30, 400))) * np.logspace(-9, 9, 400)
    features = Space({"c": Categorical(range(30), descriptors=table)}).features
    components = features(np.arange(30.0)[:, None])[:, features.groups == 1]
    assert components.shape == (30, 3)
    assert np.mean(pdist(components) ** 2) == pytest.approx(1)
    assert np.corrcoef(pdist(components), pdist(hidden))[0, 1] > 0.95


def test_a_periodic_number_is_seen_on_a_circle():
    space = Space({"angle": Real(-180, 180, periodic=True)})
    features = space.features
    seen = features(space.encode([{"angle": each} for each in (179, -179, 1, 3, 541, -1)]))
    assert pdist(seen[:2]) == pytest.approx(pdist(seen[2:4]))
    assert seen[4] == pytest.approx(seen[1])
    assert pdist(seen[[0, 5]]) == pytest.approx(1)
    assert (features.groups.tolist(), features.owners.tolist()) == ([0, 0], [0, 0])
    assert not features.numeric.any()


def test_the_pullback_of_circles_against_finite_differences():
    turn = Real(0, 7, periodic=True, when="on")
    space = Space(
        {"on": Categorical([False, True]), "a": turn, "x": Real(0, 1), "b": Real(1, 2, periodic=True)}
    )
    rng, features = np.random.default_rng(0), space.features
    points, weights = space.region().sample(12, rng), rng.normal(size=(12, len(features.groups)))
    for column, step in enumerate(1e-6 * np.eye(4)[1:], 1):
        slopes = np.vecdot(features(points + step) - features(points - step), weights) / 2e-6
        assert features.pullback(points, weights)[:, column] == pytest.approx(slopes, abs=1e-7)
    assert not np.ptp(features(points[points[:, 0] == 0])[:, features.owners == 1], axis=0).any()
