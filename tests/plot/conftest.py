import numpy as np
import pytest
from matplotlib.figure import Figure

from nextbest import Minimize, Study


@pytest.fixture
def ax():
    return Figure(layout="constrained").add_subplot()


@pytest.fixture
def drawn():
    """Finds an artist by its label in the legend."""

    def find(ax, label):
        (artist,) = [each for each in ax.get_children() if str(each.get_label()).startswith(label)]
        return artist

    return find


@pytest.fixture
def surveyed():
    """Makes a study that has been told `function` at `count` points of a first design."""

    def make(space, function, count=24, objective=None, **keywords):
        study = Study(space, objective or Minimize("y"), initial=count, seed=0, **keywords)
        for trial in study.ask(count):
            study.tell(trial, function(trial.params))
        return study

    return make


@pytest.fixture
def outline():
    """The least and greatest x that a filled region covers."""

    def span(collection):
        x = np.concatenate([path.vertices[:, 0] for path in collection.get_paths()])
        return x.min(), x.max()

    return span
