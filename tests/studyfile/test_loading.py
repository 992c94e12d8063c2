import pickle
from contextlib import suppress

import openpyxl
import pytest

from nextbest import Categorical, Integer, Maximize, Minimize, Mixture, Ordinal, Preference, Real, Space
from nextbest.sheets import Layout
from nextbest.studyfile import StudyFile, load_study
from nextbest.studyfile.loading import read_campaign
from nextbest.support.errors import InvalidInput

GOAL = 'storage = "study.db"\nminimize = "loss"\n'
SPACE = "[parameters]\nx = { low = 0, high = 1 }\n"


@pytest.fixture
def write(tmp_path):
    def write(text, **files):
        for name, content in files.items():
            (tmp_path / f"{name}.csv").write_text(content, "utf-8")
        (tmp_path / "study.toml").write_text(text, "utf-8-sig")
        return tmp_path / "study.toml"

    return write


def test_every_kind_of_parameter_and_constraint(write):
    path = write(
        GOAL
        + """
        constraints = ["a * depth <= 900"]
        mixtures = [{ parts = ["a", "b (%)"], total = 100, at_most = 2 }]
        [parameters]
        a = { low = 0, high = 100, step = 0.5 }
        "b (%)" = { low = 0, high = 100 }
        depth = { low = 1, high = 64, integer = true, log = true }
        batch = { levels = [16, 64] }
        method = { choices = ["adam", "sgd", false] }
        momentum = { low = 0, high = 1, when = "method == 'sgd'" }
        """
    )
    parameters = {
        "a": Real(0, 100, step=0.5),
        "b (%)": Real(0, 100),
        "depth": Integer(1, 64, log=True),
        "batch": Ordinal([16, 64]),
        "method": Categorical(["adam", "sgd", False]),
        "momentum": Real(0, 1, when="method == 'sgd'"),
    }
    assert StudyFile(path).space == Space(parameters, [Mixture(["a", "b (%)"], 100, 2), "a * depth <= 900"])


def test_descriptors_and_candidates_come_from_files(write):
    path = write(
        GOAL
        + """
        candidates = "stock.csv"
        [parameters]
        ligand = { descriptors = "ligands.csv", descriptors_column = "name" }
        base = { descriptors = "bases.csv", choices = ["KOH", "None"] }
        solvent = {}
        temp = {}
        """,
        ligands="formula;name;angle\nPH3;A;1,5\nPF3;B;2,5\n",
        bases="base,pka\nNone,0\nNaH,35\nkoh,15\n",
        stock="temp,solvent,base,ligand\n20,DMF,KOH,A\n35.5,THF,None,b\n",
    )
    parameters = {
        "ligand": Categorical(["A", "B"], descriptors=[[1.5], [2.5]]),
        "base": Categorical(["KOH", "None"], descriptors=[[15], [0]]),
        "solvent": Categorical(["DMF", "THF"]),
        "temp": Real(20, 35.5),
    }
    rows = [["A", "KOH", "DMF", 20], ["B", "None", "THF", 35.5]]
    assert StudyFile(path).space == Space(parameters, candidates=rows)


@pytest.mark.parametrize(
    ("row", "message"),
    [("C,(0.5),3", r"B4 +angle +'\(0.5\)' +is not a number"), ("Source: a book,,", "no numbers for 'Source")],
)
def test_an_unreadable_descriptor_is_not_taken_for_a_missing_one(write, row, message):
    text = GOAL + '[parameters]\nligand = { descriptors = "ligands.csv" }'
    rows = "ligand,angle,mass\nA,1,NaN\nB,2,5\n"
    space = StudyFile(write(text, ligands=rows + "C,3,7\n")).space
    assert space.parameters["ligand"].descriptors[0] == (1, 6)
    with pytest.raises(InvalidInput, match=message):
        StudyFile(write(text, ligands=rows + row))


def test_a_sheet_supplies_all_that_the_goal_reads(write):
    path = write(
        """
        sheet = "runs.csv"
        maximize = { name = "yield", threshold = 50 }
        minimize = [{ name = "miss", of = "abs(ph - 7) + x" }, "cost"]
        outcome_constraints = "impurity <= 2"
        """
        + SPACE,
        runs="x,yield,ph,cost,impurity,unused\n0,10,7,,1,?\n0.5,60,5,3,2.5,?\n",
    )
    study = load_study(path)
    expected = (Maximize("yield", threshold=50), Minimize("miss", of="abs(ph - 7) + x"), Minimize("cost"))
    assert study.goal.objectives == expected
    assert study.trials[1].outcomes == {"yield": 60, "ph": 5, "cost": 3, "impurity": 2.5, "miss": 2.5}
    assert [trial.feasible for trial in study.trials] == [True, False]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("true", Preference()), ("{}", Preference()), ('{ outcomes = ["a", "b"] }', Preference(["a", "b"]))],
)
def test_preferences(write, text, expected):
    path = write(f'storage = "study.db"\npreference = {text}\n{SPACE}')
    assert load_study(path).goal.preference == expected
    assert path.with_suffix(".db").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOAL, "parameters is missing"),
        (GOAL + "sed = 1\n" + SPACE, "no key 'sed'. Did you mean 'seed'?"),
        (GOAL + SPACE + "seed = 1", "Move it above [parameters]"),
        (GOAL + SPACE + '"T °C" = { low = "a", high = 2 }', 'parameters."T °C".low should be a valid number'),
        (GOAL + SPACE + "y = { low = 3, high = 2 }", "parameters.y: low (3.0) must be below high"),
        (GOAL + SPACE + "y = { low = 0, hihg = 2 }", "parameters.y has no key 'hihg'. Did you mean 'high'?"),
        (GOAL + SPACE + "y = { low = 0 }", "parameters.y needs both"),
        (GOAL + SPACE + "y = [0, 1]", "parameters.y must be a table"),
        (GOAL + SPACE + "y = {}", "parameters.y: Give `low`"),
        (GOAL + SPACE + "y = { low = 0, high = 1, choices = [1] }", "parameters.y has both"),
        (GOAL + SPACE + 'y = { descriptors = "no.csv" }', "parameters.y: "),
        (GOAL + 'constraints = ["xx <= 1"]\n' + SPACE, "constraints: The constraint, 'xx <= 1', names 'xx'"),
        (GOAL + 'mixtures = [{ parts = ["x", "z"] }]\n' + SPACE, "mixtures[0]: "),
        (GOAL + 'maximize = [{ name = "a", of = "b +" }]\n' + SPACE, "maximize[0].of: "),
        (GOAL + "fixed = { z = 1 }\n" + SPACE, "fixed: "),
        (GOAL + 'shared = ["z"]\n' + SPACE, "shared: 'z' is not a parameter"),
        (GOAL + 'sheet = "runs.csv"\n' + SPACE, "and not both"),
        (GOAL + "preference = true\n" + SPACE, "one kind of goal"),
        (GOAL + SPACE + "Temp °C = 1", "not valid TOML"),
    ],
)
def test_an_error_names_the_file_and_the_key(write, text, message):
    with pytest.raises(InvalidInput, match=r"study\.toml") as error:
        StudyFile(write(text))
    assert message in str(error.value)


@pytest.mark.parametrize(
    "line", ["storge = {}", "sheet = {}", "storage = [{}]", "storage = {} oops", "seed = {}"]
)
def test_a_misplaced_password_is_not_repeated(write, line):
    url = '"postgresql://me:hunter2@db.invalid/lab"'
    with pytest.raises(InvalidInput) as error:
        StudyFile(write(f'{line.format(url)}\nminimize = "loss"\n{SPACE}'))
    assert "hunter2" not in f"{error.value} {error.value.__cause__}"


def test_a_function_is_found_beside_the_file(write, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "restored afterwards")
    (tmp_path / "my_drawing.py").write_text("def picture(params):\n    return 2 * params['x']\n")
    file = StudyFile(write(GOAL + SPACE))
    assert file.import_function("my_drawing:picture")({"x": 2}) == 4
    with pytest.raises(InvalidInput, match="Did you mean 'picture'"):
        file.import_function("my_drawing:pictur")


@pytest.fixture
def campaign(tmp_path):
    """A worksheet to change, and a function that saves and reads it."""
    book = openpyxl.Workbook()
    for row in [["rpm", "y"], [800, 1], [900, 2], [1200, 3]]:
        book.active.append(row)

    def read():
        book.save(tmp_path / "old.xlsx")
        return read_campaign(tmp_path / "old.xlsx", Space({"rpm": Ordinal([800, 1200])}), ["y"], Layout())

    return book.active, read


def test_rows_that_are_skipped_are_named(campaign, caplog):
    sheet, read = campaign
    sheet.append(["Total", 6])
    assert read().to_dict("list") == {"rpm": [800, 900, 1200], "y": [1, 2, 3]}
    assert "row 5 (Total, 6) is skipped" in caplog.text


def test_a_campaign_s_rows_mean_what_they_do_in_a_sheet(campaign, caplog):
    sheet, read = campaign
    sheet["C1"], sheet["C2"], sheet["C3"], sheet["C4"] = "state", "COMPLETE", "PRUNED", "COMPLETE"
    sheet.append(["1,200", "cancelled"])
    assert read()["y"].tolist() == [1, None, 3]
    assert "stopped early are not used: row 3" in caplog.text


def test_a_merged_result_does_not_count_twice(campaign):
    sheet, read = campaign
    sheet.merge_cells("B2:B3")
    with pytest.raises(InvalidInput, match=r"B3.*merged"):
        read()


def test_a_level_in_doubt_is_not_taken_for_an_unknown_one(campaign):
    sheet, read = campaign
    sheet["A4"] = "1,200"
    with pytest.raises(InvalidInput, match=r"A4.*may be 1\.2 or 1200"):
        read()


def test_what_batches_share_reaches_the_model_of_a_sheet(write):
    settings = [{"oven": oven, "x": x} for oven in (0.1, 0.5, 0.9, 0.3) for x in (0.1, 0.4, 0.6, 0.9)]
    offsets = {0.1: 3, 0.5: -2, 0.9: 1, 0.3: -3}
    rows = [f"{each['oven']},{each['x']},{each['x'] + offsets[each['oven']]}" for each in settings]
    keys, space = 'sheet = "runs.csv"\nminimize = "loss"\n', SPACE + "oven = { low = 0, high = 1 }\n"
    plain = load_study(write(keys + space, runs="\n".join(["oven,x,loss", *rows])))
    batched = load_study(write(keys + 'shared = ["oven"]\n' + space))
    with suppress(ZeroDivisionError), batched.transaction():
        batched.add(settings[0])
        raise ZeroDivisionError
    # A batch may have had an error of its own, so its four runs say less about their oven.
    for study in (batched, pickle.loads(pickle.dumps(batched))):
        assert study.predict(settings[0])["loss"].std > 2 * plain.predict(settings[0])["loss"].std


def test_what_a_campaign_spells_differently_is_named(write, caplog):
    space = SPACE + 'temperature = { low = 0, high = 9 }\nsolvent = { choices = ["toluene", "THF"] }\n'
    old = "x,temperatur,solvent,loss\n0.1,1,THF,1\n0.2,2,toluen,2\n0.3,3,thf,3\n0.4,4,,4\n"
    load_study(write(GOAL + 'learn_from = "old.csv"\n' + space, old=old)).close()
    assert "no column 'temperature', and its 'temperatur' is not used" in caplog.text
    assert "'solvent' has choices that this study lacks: 'toluen'." in caplog.text
