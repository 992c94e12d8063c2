"""Molecules, from the parameter to the pages that draw them."""

import itertools
import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest

from nextbest import Categorical, InvalidInput, Maximize, MissingExtra, Molecule, Space, Study
from nextbest.cli.drafts import draft
from nextbest.gp import GP, Tanimoto
from nextbest.report import report_html
from nextbest.sheets import Layout
from nextbest.sheets.guessing import guess_space, survey
from nextbest.studyfile import StudyFile

rdkit = pytest.importorskip("rdkit")

NAMED = {"ethanol": "CCO", "benzene": "c1ccccc1", "cyclohexane": "C1CCCCC1", "toluene": "Cc1ccccc1"}
LINKS = ("C", "CO", "CN", "C(F)", "c1ccc(cc1)", "C(=O)")
LIBRARY = ["".join(parts) + "C" for parts in itertools.product(LINKS, repeat=3)]


def test_the_components_keep_rdkits_own_tanimoto_distances():
    from rdkit import Chem, DataStructs

    structures = Molecule(NAMED).structures
    counts, (x, physical) = structures.fingerprints.astype(float), structures.coordinates
    morgan = Chem.rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=1024)
    bits = [morgan.GetFingerprint(Chem.MolFromSmiles(each)) for each in NAMED.values()]
    shared = [[(DataStructs.TanimotoSimilarity(a, b) > 0) for a in bits] for b in bits]
    similarity = np.array([[a @ b / (a @ a + b @ b - a @ b) for a in counts] for b in counts])
    assert (similarity > 0).tolist() == shared
    np.testing.assert_allclose(np.square(x - x[:, None]).sum(axis=2), 2 - 2 * similarity, atol=1e-5)
    assert structures.physical[0, 1] == pytest.approx(46.04, abs=0.01)
    np.testing.assert_allclose(physical.std(axis=0), 1)


@pytest.mark.parametrize("bad", ["C1CC", "ethanol", "CCO ethanol", "", "C(C)(C)(C)(C)C", 5, "CCé"])
def test_unreadable_smiles_are_named(bad, capfd):
    with pytest.raises(InvalidInput, match="is not a SMILES string") as caught:
        Molecule(["CCO", bad])
    assert repr(bad) in str(caught.value)
    assert not capfd.readouterr().err


def test_without_rdkit_it_names_the_extra(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("rdkit")]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(MissingExtra, match=r"\[chem\]"):
        Molecule(["CCCCCCO", "CN"])


def test_it_is_stored_and_copied_whole():
    space = Space({"m": replace(Molecule(NAMED, descriptors=[[1], [2], [4], [3]]), guess="benzene")})
    copy = pickle.loads(pickle.dumps(space))
    assert (copy, copy.guess) == (space, {"m": "benzene"})
    assert copy.parameters["m"].smiles_of("toluene") == "Cc1ccccc1"
    assert copy.features.kinds == ("one-hot", *["descriptors"] * 3)


@pytest.mark.parametrize("model", [None, GP(kernel=Tanimoto())], ids=["automatic", "Tanimoto"])
def test_in_a_library_structure_foretells_untried_molecules(model):
    study = Study({"m": Molecule(LIBRARY)}, Maximize("y"), seed=0, model=model)
    study.run(lambda p: p["m"].count("N") - p["m"].count("F"), 12)
    truth = [each.count("N") - each.count("F") for each in LIBRARY]
    assert np.corrcoef(study.predict([{"m": each} for each in LIBRARY])["y"].mean, truth)[0, 1] > 0.7


def test_a_large_library_has_few_columns_keeps_look_alikes_apart_and_is_scored_whole():
    x = np.random.default_rng(0).random(20_000)
    x[1] = x[0]
    space, events = {"m": Categorical(range(len(x)), descriptors={"x": x})}, []
    study = Study(space, Maximize("y"), seed=0, callbacks=lambda study, event: events.append(event))
    features = study.space.features(np.array([[0.0], [1.0]]))
    assert features.shape == (2, 16)
    assert np.linalg.norm(features[0] - features[1]) > 1e-3
    for choice in range(6):
        study.tell({"m": choice}, np.sin(5 * x[choice]))
    chosen = study.ask().params["m"]
    assert chosen == 6 + events[-1]._suggestion.score(np.arange(6.0, len(x))[:, None]).argmax()


def _stereoisomers(first, second):
    return Molecule([stem + end for stem in LIBRARY[:60] for end in (first, second)])


def _described_alike(difference):
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.random((60, 3)), 2, axis=0) + difference * rng.normal(size=(120, 3))
    return Categorical(range(120), descriptors=rows)


@pytest.mark.parametrize(
    ("library", "replicates"),
    [
        pytest.param(lambda: _stereoisomers("[C@H](N)CO", "[C@@H](N)CO"), 1, id="mirror images"),
        pytest.param(
            lambda: _stereoisomers("[C@H]1CC[C@@H](O)CC1", "[C@H]1CC[C@H](O)CC1"), 1, id="cis and trans"
        ),
        pytest.param(lambda: _described_alike(0), 1, id="equal descriptors"),
        pytest.param(lambda: _described_alike(1e-4), 3, id="nearly equal descriptors"),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_look_alikes_in_a_library_can_differ(library, replicates, seed):
    parameter, rng = library(), np.random.default_rng(seed)
    study = Study({"m": parameter}, Maximize("y"), seed=seed)
    pairs = np.reshape(np.array(parameter.choices, dtype=object), (-1, 2))[rng.permutation(60)[:4]]
    pairs = rng.permuted(pairs, axis=1)
    for poor, good in [*pairs] * replicates:
        study.tell({"m": poor}, 10 + rng.normal())
        study.tell({"m": good}, 90 + rng.normal())
    means = study.predict([{"m": each} for each in pairs.ravel()])["y"].mean.reshape(-1, 2)
    assert (means[:, 1] - means[:, 0] > 30).all()


def test_init_knows_smiles_from_codes_and_the_report_draws_them(tmp_path):
    texts = itertools.product(NAMED.values(), ["B", "C", "NO"])
    rows = [f"{smiles},{code},{index * 7 % 11}.5" for index, (smiles, code) in enumerate(texts)]
    (tmp_path / "runs.csv").write_text("\n".join(["solvent,grade,yield", *rows]))
    path = tmp_path / "runs.toml"
    guess = guess_space(sheet := survey(tmp_path / "runs.csv", ["yield"], Layout()))
    assert not guess.notes
    path.write_text(draft(sheet, guess, Layout(), path, {"maximize": ["yield"]}))
    study = StudyFile(path).read()
    assert study.space.parameters == {
        "solvent": Molecule(sorted(NAMED.values())),
        "grade": Categorical(["B", "C", "NO"]),
    }
    assert {trial.params["solvent"] for trial in study.trials} == set(NAMED.values())
    assert report_html(study).count('class="structure" src="data:image/svg+xml') == 1


def test_a_study_file_names_molecules_or_takes_them_from_its_candidates(tmp_path):
    path, head = tmp_path / "s.toml", 'storage = "s.db"\nmaximize = "y"\n'
    path.write_text(head + 'parameters.m = { molecule = true, choices = { water = "O", ethanol = "CCO" } }')
    assert StudyFile(path).space.parameters["m"] == Molecule({"water": "O", "ethanol": "CCO"})
    (tmp_path / "all.csv").write_text("\n".join(["m", *NAMED.values()]))
    path.write_text(head + 'candidates = "all.csv"\nparameters.m = { molecule = true }')
    assert sorted(StudyFile(path).space.candidates["m"]) == sorted(NAMED.values())
