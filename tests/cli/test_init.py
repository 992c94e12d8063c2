"""What `init` writes is what the other commands then read."""

from pathlib import Path

import pytest

from nextbest import Bounded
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


def test_a_table_from_ax(nextbest):
    Path("runs.csv").write_text(AX + AX_ENDINGS)
    nextbest("init", "runs.csv", "--minimize", "loss")
    study = load_study("runs.toml")
    assert study.space.names == ("lr", "depth", "opt")
    assert [trial.state for trial in study.trials[4:]] == [
        "done",
        "cancelled",
        "failed",
        "cancelled",
        "pending",
    ]


def test_a_doubt_is_asked_only_in_a_terminal(nextbest, monkeypatch):
    Path("runs.csv").write_text(AX)
    command = ["init", "runs.csv", "--minimize", "loss", "--force"]
    assert "--ignore seconds" in nextbest(*command, typed="n\ny\n", status=1).err
    assert not Path("runs.toml").exists()
    nextbest(*command, "--ignore", "seconds", "--setting", "lr")
    flagged = Path("runs.toml").read_text()
    monkeypatch.setattr("nextbest.cli.init.can_ask", lambda: True)
    assert "'seconds' (35.65, 64.54" in nextbest(*command, typed="n\ny\n").err
    assert Path("runs.toml").read_text() == flagged
    assert load_study("runs.toml").space.names == ("lr", "depth", "opt")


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
