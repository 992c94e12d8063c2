import dataclasses
from dataclasses import dataclass

import numpy as np
import pytest

from nextbest import Maximize, Space, Study
from nextbest.sheets import read_sheet
from nextbest.space import Categorical, Design, Integer, Mixture, Ordinal, Real
from nextbest.space.parameters import TYPES, Options
from nextbest.support.errors import InvalidInput


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Real(1, 0), "below high"),
        (lambda: Real(1, 1), "single value"),
        (lambda: Real("0", 1), "must be a number, not '0'"),
        (lambda: Real(0, np.inf), "finite"),
        (lambda: Real(0, 10**400), "finite"),
        (lambda: Real(-1e308, 1e308), "distance"),
        (lambda: Real(0, 1, log=True), "log scale"),
        (lambda: Real(1, 2, log="yes"), "True or False"),
        (lambda: Real(0, 1, step=0), "step"),
        (lambda: Real(0, 1, step=2), "step"),
        (lambda: Real(0, 1, step=1e-20), "too fine"),
        (lambda: Real(0, 1, when="a =="), "Cannot read"),
        (lambda: Real(0, 1, when=lambda p: True), "must be text"),
        (lambda: Integer(0, 2.5), "whole number"),
        (lambda: Integer(False, 3), "must be a number"),
        (lambda: Integer(0, 2**60), r"2\*\*53"),
        (lambda: Ordinal([]), "empty"),
        (lambda: Ordinal([1, 1.0]), "twice"),
        (lambda: Categorical("abc"), "must be a list"),
        (lambda: Categorical({"a", "b"}), "must be a list"),
        (lambda: Categorical([len]), "use their names"),
        (lambda: Categorical([np.nan]), "finite"),
        (lambda: Categorical(range(10**12)), "limit of 10,000"),
        (lambda: Mixture("ab"), "must be a list"),
        (lambda: Mixture(["a", "a"]), "different names"),
        (lambda: Mixture(["a", "b"], total=0), "above 0"),
        (lambda: Mixture(["a", "b"], at_most=0), "at least 1"),
        (lambda: Design(-1), "from 0"),
        (lambda: Design(5, "sobel"), "Did you mean 'sobol'"),
    ],
)
def test_bad_specifications_are_refused(make, message):
    with pytest.raises(InvalidInput, match=message):
        make()


def test_numpy_values_become_plain_ones():
    assert repr(Integer(np.int64(1), 4.0)) == repr(Integer(1, 4))
    assert list(map(type, Categorical(np.array(["a", "b"])).choices)) == [str, str]
    assert list(map(type, Ordinal([np.float32(0.5), np.int8(1), np.True_]).values)) == [float, int, bool]


def test_specifications_are_frozen_copies():
    choices = ["a", "b"]
    parameter = Categorical(choices)
    choices.append("c")
    assert {parameter} == {Categorical({"a": 1, "b": 2}.keys())}
    with pytest.raises(dataclasses.FrozenInstanceError):
        parameter.choices = ()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Real(1, 2, log=True, periodic=True), "periodic.*log scale"),
        (lambda: Real(1, 2, periodic="yes"), "periodic must be True or False"),
        (lambda: Real(1, 2, zero=True), "Add log=True"),
        (lambda: Real(1, 2, log=True, zero=True, step=0.5), "cannot have a step"),
        (lambda: Real(1, 2, log=True, zero=True).admit(-1, "x"), "at least 0"),
        (lambda: Real(1, 2, log=True, zero=True, guess=0.5), r"guess \(0.5\) must lie"),
        (lambda: Real(0, 1, guess="half"), "guess must be a number"),
        (lambda: Integer(1, 9, step=2, guess=4), "whole steps of 2"),
        (lambda: Integer(1, 9, guess=10), "must lie"),
        (lambda: Categorical(["adam", "sgd"], guess="adan"), "Did you mean 'adam'"),
        (lambda: Categorical([(1, 2), [1, 2]]), "twice"),
        (lambda: Ordinal([(1, object())]), "a tuple of those"),
    ],
)
def test_wrong_angles_zeros_guesses_and_tuples(make, message):
    with pytest.raises(InvalidInput, match=message):
        make()


@dataclass(frozen=True, repr=False)
class Grade(Options):
    """A type that nothing else knows of: the letters from A on."""

    type_name = "grade"

    count: int
    when: str | None = None
    guess: object = None

    def __post_init__(self):
        self._check_guess()

    @property
    def options(self):
        return tuple("ABCDEF"[: self.count])


def test_a_new_type_needs_only_its_class_and_its_name(monkeypatch, tmp_path):
    pytest.importorskip("matplotlib")
    from matplotlib.figure import Figure

    from nextbest.plot import slice_1d

    monkeypatch.setitem(TYPES, "grade", Grade)
    space = Space({"grade": Grade(5), "x": Real(0, 1)}, "grade != 'A' or x >= 0.5")
    (tmp_path / "runs.csv").write_text("grade,x,y\na,0.6,1\nB,0.2,2\nC,0.9,3\nd,0.4,4\nE,0.1,5\nB,0.8,2\n")
    with Study(space, Maximize("y"), storage=tmp_path / "study.db", seed=0) as study:
        read_sheet(tmp_path / "runs.csv", space, "y").tell(study)
    with Study(space, Maximize("y"), storage=tmp_path / "study.db", seed=0) as study:
        assert [trial.params["grade"] for trial in study.trials] == [*"ABCDEB"]
        assert study.ask().params["grade"] in tuple("ABCDE")
        worst, best = study.predict([{"grade": each, "x": 0.5} for each in "AE"])["y"].mean
        assert worst < best
        ax = slice_1d(study, "grade", ax=Figure().add_subplot())
    assert [label.get_text() for label in ax.get_xticklabels()] == [*"ABCDE"]
