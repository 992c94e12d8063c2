"""Each tutorial's page says what its script says, and the script runs, in small."""

import re

import numpy as np
import pytest

from docs.tutorials import build


def text_of(page):
    return (build.FOLDER / f"{page}.md").read_text(encoding="utf-8")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Gives a script's names, once it has saved the pictures that its page shows."""
    monkeypatch.chdir(tmp_path)
    # Drawing takes longer than the scripts' own work.
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda figure, name: (tmp_path / name).touch())

    def run(page, **sizes):
        script, _ = build.run(page, **sizes)
        assert {each.name for each in tmp_path.iterdir()} == set(re.findall(r"images/(.*?)\)", text_of(page)))
        return script

    return run


@pytest.mark.parametrize("page", build.PAGES)
def test_the_page_has_the_prose_and_the_code_of_its_script(page):
    without_outputs, outputs = build.OUTPUT.subn("", text_of(page))
    assert without_outputs == build.markdown(page, {}), f"Run: python -m docs.tutorials.build {page}"
    assert outputs
    assert build.script(page).read_text(encoding="utf-8").startswith("# %%")
    files = re.findall(r"\]\((?!https?:)([^)#]+)", text_of(page))
    assert [each for each in files if not (build.FOLDER / each).exists()] == []


def test_thompson_draws_samples_through_the_data_and_chooses_their_lowest_points(run):
    script = run("thompson", ROUNDS=2)
    assert len(script.steps.axes) == 2
    for axes, trial in zip(script.steps.axes, script.study.trials[5:], strict=True):
        lines = {line.get_label(): line.get_data() for line in axes.lines}
        (x, y), (grid, sample) = lines["Data"], map(np.ravel, lines["Sampled function"])
        assert len(x) == trial.id
        np.testing.assert_allclose(np.interp(x, grid, sample), y, atol=0.1)
        np.testing.assert_allclose(np.ravel(lines["Chosen"]), [trial.params["x"], sample.min()], atol=0.05)
    assert len({trial.params["x"] for trial in script.batched.trials[-3:]}) == 3


def test_composite_takes_three_methods_on_from_the_same_start(run):
    script = run("composite", FIRST=6, BATCHES=1, SEEDS=1)
    assert [best.shape for best in script.runs.best.values()] == [(1, 9)] * 3
    assert len({best[0, 5] for best in script.runs.best.values()}) == 1


def test_ucb_finds_the_corner_through_a_study_and_by_hand(run):
    script = run("ucb", ROUNDS=10, SEEDS=1)
    assert script.runs.regret["UCB"][0, -1] < 1e-3 < script.runs.regret["Random"][0, -1]
    assert script.guided[-1] < 1e-3 < script.blind[-1]


def test_preferences_learns_the_utility_from_comparisons(run):
    script = run("preferences", SEEDS=1)
    assert script.taus[0] > 0.85
    assert script.runs.best["EUBO"][0, -1] > 6 > script.runs.best["Random pairs"][0, -1]


def test_custom_gp_shows_what_its_prose_explains(run):
    script = run("custom-gp", DESIGNS=1)
    assert (script.learnt.hyperparameters["kernel.lengthscales"] > 1000).sum() == 2
    assert script.with_priors.hyperparameters["kernel.lengthscales"].max() < 10
    assert script.coverage["Maximum likelihood"][0] < 0.85 < script.coverage["default_model()"][0]


def test_a_page_gets_the_output_of_each_cell_and_its_pictures(tmp_path, monkeypatch):
    folder = tmp_path / "docs" / "tutorials"
    (folder / "images").mkdir(parents=True)
    (tmp_path / "examples").mkdir()
    monkeypatch.setattr(build, "FOLDER", folder)
    code = "from PIL import Image\nImage.new('RGB', (3, 2)).save('a.png')\nprint(6 * 7)"
    build.script("a").write_text(f"# %% [markdown]\n# # Title\n#\n# Words\n\n# %%\n{code}\n\n\n# %%\nx = 1\n")
    build.write("a")
    expected = f"# Title\n\nWords\n\n```python\n{code}\n```\n\n```text\n42\n```\n\n```python\nx = 1\n```\n\n"
    assert text_of("a").startswith(expected)
    assert (folder / "images" / "a.png").read_bytes().startswith(b"\x89PNG")
