from io import BytesIO

import numpy as np

from nextbest.plot.style import distinct, dots


def test_long_names_are_never_cut_to_the_same_text():
    names = [f"Buchwald ligand of {kind} with {arms} arms, on palladium" for kind in "AB" for arms in (2, 3)]
    labels = distinct([*names, "short", 1, "1"], 16)
    assert len(set(labels[:4])) == 4
    assert labels[4:] == ["short", "1", "1"]


def test_a_plot_of_many_results_stays_small(ax):
    dots(ax, *np.random.default_rng(0).random((2, 20_000)), "Results")
    ax.figure.savefig(image := BytesIO(), format="svg")
    assert image.tell() < 400_000
