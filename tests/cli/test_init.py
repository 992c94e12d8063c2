"""What `init` writes is what the other commands then read."""

import itertools
import json
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nextbest import Bounded, Categorical, Molecule, Ordinal, Real
from nextbest.cli import main
from nextbest.studyfile import load_study

# As Ax 1's `Client.summarize().to_csv()` writes it, with fewer digits.
AX = """,trial_index,arm_name,trial_status,generation_node,loss,seconds,lr,depth,opt
0,0,0_0,COMPLETED,CenterOfSearchSpace,0.001,35.65,0.001,5,sgd
1,1,1_0,COMPLETED,Sobol,1.77809,64.54,0.000316,9,adam
2,2,2_0,COMPLETED,Sobol,1.00716,15.0,0.007162,2,sgd
3,4,4_0,COMPLETED,Sobol,0.11112,30.0,1.2526e-05,4,sgd
4,6,6_0,COMPLETED,Sobol,0.05,37.87,0.050009,5,adam
5,9,9_0,EARLY_STOPPED,Sobol,3.0,1.0,0.00015,7,sgd
"""
AX_ENDINGS = """6,3,3_0,FAILED,Sobol,,,0.018414,7,adam
7,5,5_0,ABANDONED,Sobol,,,8.0664e-05,6,sgd
8,13,13_0,RUNNING,Sobol,,,1.8651e-05,8,adam
"""
WRITTEN = Path(__file__).parents[1] / "sheets" / "model_written"
TRUTH = json.loads((WRITTEN / "truth.json").read_text("utf-8"))
LIGANDS = {"PPh3": "c1ccc(P(c2ccccc2)c2ccccc2)cc1", "PMe3": "CP(C)C", "PBu3": "CCCCP(CCCC)CCCC"}


@pytest.fixture
def accept(nextbest, capsys):
    """Runs `init`, and then any command that it prints. Gives the checklist, if there was one."""

    def call(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(["init", *arguments])
        *checklist, command = capsys.readouterr().err.splitlines()
        if not stopped.value.code:
            return None
        assert not Path("runs.toml").exists()
        nextbest(*shlex.split(command, posix=sys.platform != "win32" or '"' in command)[1:])
        return "\n".join(checklist)

    return call


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setattr("nextbest.cli.questions.can_ask", lambda: True)


def test_a_table_from_optuna(nextbest):
    optuna = pytest.importorskip("optuna")

    def objective(trial):
        rate = trial.suggest_float("rate", 1e-5, 1, log=True)
        if trial.suggest_categorical("method", ["adam", "sgd"]) == "sgd":
            trial.suggest_float("momentum", 0, 1)
        trial.set_user_attr("seconds", trial.number**2)
        if trial.number == 1:
            trial.report(-9, 0)
            raise optuna.TrialPruned
        return float("nan") if trial.number == 2 else rate

    source = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    source.optimize(objective, 10)
    objective(source.ask())
    source.ask()
    source.trials_dataframe().to_csv("runs.csv")
    nextbest("init", "runs.csv", "--minimize", "value")
    trials = load_study("runs.toml").trials
    assert [trial.state for trial in trials] == ["done", "cancelled", "failed", *["done"] * 7, "pending"]
    for ours, theirs in zip(trials, source.trials, strict=False):
        assert ours.params == {f"params_{name}": value for name, value in theirs.params.items()}


def test_a_table_from_ax(accept):
    Path("runs.csv").write_text(AX + AX_ENDINGS)
    accept("runs.csv", "--minimize", "loss")
    study = load_study("runs.toml")
    assert study.space.names == ("lr", "depth", "opt")
    assert [trial.state for trial in study.trials[4:]] == [
        "done",
        "cancelled",
        "failed",
        "cancelled",
        "pending",
    ]


def test_a_table_from_scikit_learn(accept):
    pytest.importorskip("sklearn")
    from sklearn.datasets import load_iris
    from sklearn.model_selection import RandomizedSearchCV
    from sklearn.tree import DecisionTreeClassifier

    grid = {"max_depth": [1, 2, 3, 5], "ccp_alpha": np.linspace(0, 0.3, 50)}
    search = RandomizedSearchCV(DecisionTreeClassifier(), grid, n_iter=8, cv=2, random_state=0)
    pd.DataFrame(search.fit(*load_iris(return_X_y=True)).cv_results_).to_csv("runs.csv")
    assert accept("runs.csv", "--maximize", "mean_test_score") is None
    assert sorted(load_study("runs.toml").space.names) == ["param_ccp_alpha", "param_max_depth"]


@pytest.mark.parametrize(
    ("header", "states", "is_asked"),
    [
        ("Name,State,Runtime,{0}lr,{0}opt,epoch,{1}", ["finished", "crashed", "killed", "running"], True),
        (
            "Run ID,Status,Source Type,{0}lr,{0}opt,Duration,{1}",
            ["FINISHED", "FAILED", "KILLED", "RUNNING"],
            True,
        ),
        (
            "run_id,status,start_time,params.lr,params.opt,metrics.n,{1}",
            ["FINISHED", "FAILED", "KILLED", "RUNNING"],
            False,
        ),
    ],
    ids=["Weights & Biases", "MLflow's page", "MLflow's search_runs"],
)
def test_a_table_from_a_tracker(accept, header, states, is_asked):
    """A run that did not finish has its last reading there, which must not count as its result."""
    rng, lines = np.random.default_rng(0), [header.format("", "loss")]
    for row, state in enumerate([states[0]] * 12 + states[1:]):
        seconds, rate = rng.integers(100, 900), 10 ** rng.uniform(-4, -1)
        lines.append(
            f"r{row},{state},{seconds},{rate:.5f},{rng.choice(['adam', 'sgd'])},{seconds // 9},{rng.random()}"
        )
    Path("runs.csv").write_text("\n".join(lines))
    assert bool(accept("runs.csv", "--minimize", "loss")) == is_asked
    study = load_study("runs.toml")
    assert [name.removeprefix("params.") for name in study.space.names] == ["lr", "opt"]
    assert [trial.state for trial in study.trials[-4:]] == ["done", "failed", "cancelled", "pending"]


@pytest.mark.parametrize("name", TRUTH)
def test_no_false_input_is_taken_unasked_and_one_command_accepts_the_rest(accept, name):
    truth = TRUTH[name]
    shutil.copy(WRITTEN / name, "runs.csv")
    checklist = accept("runs.csv", f"--{truth['direction']}", truth["result"])
    keys = tomllib.loads(Path("runs.toml").read_text("utf-8"))
    assert ("candidates" in keys) == truth["candidates"]
    if checklist is None:
        assert list(keys["parameters"]) == truth["inputs"]
    else:
        assert all(f"[x] {each} (" in checklist for each in keys["parameters"])
        assert all(f"] {each} (" in checklist for each in truth["inputs"])


def test_one_checklist_is_put_to_a_terminal(nextbest, terminal):
    Path("runs.csv").write_text(AX)
    command = ["init", "runs.csv", "--minimize", "loss", "--force"]
    said = nextbest(*command, typed="\n").err
    assert "[ ] seconds (35.65, 64.54" in said and said.count("Press Enter") == 1
    assert load_study("runs.toml").space.names == ("lr", "depth", "opt")
    numbers = {line.split("] ")[1].split()[0]: line.split()[0] for line in said.splitlines() if "] " in line}
    said = nextbest(*command, typed=f"99\n{numbers['seconds']}, {numbers['opt']}\n").err
    assert "Type numbers from 1 to" in said
    assert load_study("runs.toml").space.names == ("seconds", "lr", "depth")


def test_the_printed_command_keeps_the_other_options(accept):
    Path("my runs.csv").write_text(AX.replace(",", ";").replace(".", ","))
    accept("my runs.csv", "--minimize", "loss", "--decimal", ",", "-o", "runs.toml", "--across", "opt")
    keys = tomllib.loads(Path("runs.toml").read_text())
    assert (keys["sheet"], keys["decimal"], keys["across"]) == ("my runs.csv", ",", "opt")


BARE = {
    "Temp": Real(60, 120, step=1),
    "Equiv": Real(0.5, 2, step=0.1),
    "Base": Categorical(["KOH", "Cs2CO3"]),
}


def test_a_bare_header_is_asked_for_its_ranges(nextbest, terminal):
    Path("runs.csv").write_text("Run,Temp,Equiv,Base,Colour,Yield\n")
    said = nextbest(
        "init", "runs.csv", "--maximize", "Yield", typed="60-120\n60..120\n0.5..2\nKOH, Cs2CO3\n\n"
    )
    assert "not '60-120'" in said.err
    assert load_study("runs.toml").space.parameters == BARE
    nextbest("next", "runs.toml", "-n", "3", "--append")
    assert [trial.state for trial in load_study("runs.toml").trials] == ["pending"] * 3


def test_values_can_be_given_on_the_command_line(nextbest):
    Path("runs.csv").write_text("Temp,Equiv,Base,Rate,Size,Yield\n")
    command = ["init", "runs.csv", "--maximize", "Yield", "--values", "temp=60..120"]
    hint = '--values "Equiv=LOW..HIGH"' if sys.platform == "win32" else "--values Equiv=LOW..HIGH"
    assert hint in nextbest(*command, status=1).err
    more = ["Equiv=0,5..2", "Base=KOH,Cs2CO3", "Rate=1e-5..0.1", "Size=64,16"]
    nextbest(*command, *(f"--values={each}" for each in more))
    others = {"Rate": Real(1e-5, 0.1, log=True), "Size": Ordinal([16, 64])}
    assert load_study("runs.toml").space.parameters == BARE | others


def test_structures_are_found_beside_their_names(nextbest):
    pytest.importorskip("rdkit")
    rows = [f"{LIGANDS[name]},{name},{temp},{temp / 7:.1f}" for temp in (60, 90) for name in LIGANDS]
    Path("runs.csv").write_text("\n".join(["Structure,Ligand,Temp,y", *rows[::-1]]).replace(",8.6", ",3", 1))
    nextbest("init", "runs.csv", "--maximize", "y")
    expected = Molecule({name: LIGANDS[name] for name in ("PBu3", "PMe3", "PPh3")})
    assert load_study("runs.toml").space.parameters["Ligand"] == expected


@pytest.mark.parametrize("waiting", ["PENDING", ""])
def test_a_list_of_candidates_gives_its_own_untried_rows(nextbest, accept, waiting):
    rng = np.random.default_rng(0)
    cones, charges = rng.uniform(100, 200, 9).round(1), rng.normal(size=9).round(3)
    listed = [
        each
        for each in itertools.product(range(9), ["KOH", "NaH", "CsF"], [60, 85, 120])
        if rng.random() < 0.8
    ]
    rows = [f"L{n},{cones[n]},{charges[n]},{base},{temp},{waiting}" for n, base, temp in listed]
    for row in range(0, 60, 10):
        rows[row] = rows[row].removesuffix(waiting) + f"{rng.uniform(0, 90):.1f}"
    Path("runs.csv").write_text("\n".join(["Ligand,cone,charge,Base,Temp,Yield", *rows, ""]))
    assert bool(accept("runs.csv", "--maximize", "Yield")) == (not waiting)
    study = load_study("runs.toml")
    assert study.space.names == ("Ligand", "Base", "Temp")
    assert np.array(study.space.parameters["Ligand"].descriptors).tolist() == np.c_[cones, charges].tolist()
    assert [trial.state for trial in study.trials] == ["done"] * 6
    for _ in range(2):
        nextbest("next", "runs.toml", "-n", "3", "--append")
    settings = [
        (int(t.params["Ligand"][1:]), t.params["Base"], t.params["Temp"])
        for t in load_study("runs.toml").trials
    ]
    assert len({*settings[6:]}) == len(settings[6:]) == 6 and {*settings} <= {*listed}


@pytest.mark.parametrize(
    ("later", "kinds"), [(99, Bounded(0, 100)), (101, Bounded(0)), (-1, Bounded(None, 100))]
)
def test_a_guessed_bound_gives_way_to_a_reading(nextbest, later, kinds):
    Path("runs.csv").write_text(rows := "x,Yield\n10,20\n40,90\n25,70\n")
    nextbest("init", "runs.csv", "--maximize", "Yield")
    Path("runs.csv").write_text(f"{rows}30,{later}\n")
    study = load_study("runs.toml")
    assert (study.trials[-1].outcomes["Yield"], study.goal.kinds) == (later, {"Yield": kinds})


def test_bad_cells_are_listed_although_the_study_file_is_written(nextbest):
    Path("runs.csv").write_text("x,Yield\n10,20\n40,lost\n25,70\n")
    said = nextbest("init", "runs.csv", "--maximize", "Yield").err
    assert "1 cell cannot be used.\n  B3  Yield  'lost'" in said
    assert Path("runs.toml").exists()
