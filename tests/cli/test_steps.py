"""Steps and stand-ins on the command line."""

import csv
import json
import sys
from pathlib import Path

import pytest

from nextbest import Study
from nextbest.studyfile import load_study

FILE = 'storage = "s.db"\nminimize = "loss"\nsteps = 10\nseed = 0\n[parameters]\nx = {low = 0, high = 1}\n'
TRAIN = """
import os, signal, sys, time
number = os.environ["NEXTBEST_TRIAL"]
signal.signal(signal.SIGTERM, lambda *_: (open("saved", "w").close(), sys.exit(1)))
print("using 4 threads")
for step in range(1, 11):
    print("epoch", step, "loss", 1 / step)
    if number == "1" and step == 2:
        time.sleep(60)
print("Done in 12s")
"""


def test_a_program_is_read_as_it_prints_and_asked_to_end_when_stopped(nextbest):
    Path("s.toml").write_text(FILE)
    Path("train.py").write_text(TRAIN)
    nextbest("run", "s.toml", "--cost-budget", "2.3", "--", sys.executable, "train.py", "{x}")
    with Study.load("s.db") as study:
        first, second, *_ = study.trials
    assert (first.outcomes, len(first.curve)) == ({"loss": 0.1}, 10)
    assert (second.state, second.curve) == ("stopped", {1: 1, 2: 0.5})
    assert Path("saved").exists() or sys.platform == "win32"


@pytest.fixture
def printing(nextbest):
    """Runs one trial of a program that prints these lines, after an attempt that `reached` some step."""

    def run(lines, *options, reached=0, status=0):
        Path("s.toml").write_text(FILE)
        Path("train.py").write_text(f"print(*{lines!r}, sep='\\n')")
        with load_study("s.toml") as study:
            trial = study.add({"x": 0.5})
            for step in range(1, reached + 1):
                study.report(trial, step, 1 / step)
        command = ["--", sys.executable, "-S", "train.py", "{x}"]
        said = nextbest("run", "s.toml", "--budget", "1", *options, *command, status=status).err
        with Study.load("s.db") as study:
            return study.trials[0], " ".join(said.split())

    return run


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ('{{"step": {step}, "loss": {loss}}}', []),
        ('{{"step": {step}, "loss": {loss}}}', ["--pattern", r'"loss": ([\d.]+)']),
        ("Epoch {step}/10: loss {loss}", []),
        ("step={step} loss={loss}", []),
    ],
)
@pytest.mark.parametrize("first", [1, 5, 7])
def test_a_resumed_program_goes_on_at_the_step_that_it_names(printing, line, options, first):
    lines = [line.format(step=step, loss=1 / step) for step in range(first, 11)]
    trial, _ = printing(lines, *options, reached=6)
    assert (trial.curve, trial.outcomes) == ({step: 1 / step for step in range(1, 11)}, {"loss": 0.1})


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("{series} loss {loss}", []),
        ("[{series}] epoch {step}: loss={loss}", []),
        ("{series} loss {loss}", ["--pattern", r"loss (\S+)"]),
        ('{{"split": "{series}", "loss": {loss}}}', []),
    ],
)
def test_two_series_are_refused_by_name(printing, line, options):
    losses = {"train": 0.25, "val": 0.5}
    lines = [line.format(series=name, step=step, loss=losses[name]) for step in (1, 2, 3) for name in losses]
    trial, said = printing(lines, *options, status=1)
    assert trial.state == "cancelled"
    assert f"both {lines[0]!r} and {lines[1]!r}" in said


def test_a_pattern_picks_one_of_two_series(printing):
    trial, _ = printing(["train loss 1", "val loss 2"] * 10, "--pattern", r"val loss (\S+)")
    assert trial.curve == dict.fromkeys(range(1, 11), 2)


@pytest.mark.parametrize(
    "lines",
    [
        ["Sun Jan 31 11:59:59 PM loss 3", "Mon Feb 1 12:00:00 AM loss 2 (best)", "Mon Feb 1 1:00 AM loss 1"],
        ["epoch 5 loss 3", "epoch 10 loss 2", "epoch 15 loss 1"],
        ['{"step": 0, "loss": 3}', '{"step": 1, "loss": 2}', '{"step": 2, "loss": 1}'],
    ],
)
def test_one_series_is_counted_and_a_closing_line_is_the_result(printing, lines):
    trial, _ = printing([*lines, "test loss 1.5"])
    assert (trial.curve, trial.outcomes["loss"]) == ({1: 3, 2: 2, 3: 1}, 1.5)


def test_a_step_is_told_as_json_and_the_state_says_whether_to_go_on(nextbest):
    Path("s.toml").write_text(FILE)
    with load_study("s.toml") as study:
        study.run(lambda p: (yield from [0.4] * 10), 1)
    nextbest("ask", "s.toml", "-n", "2")
    lines = ({"id": 1, "step": 2, "result": 0.4}, {"id": 2, "step": 2, "result": 400})
    told = [nextbest("tell", "s.toml", json.dumps(line)).out for line in lines]
    assert [json.loads(each)["state"] for each in told] == ["pending", "stopped"]
    assert json.loads(told[0])["curve"] == {"2": 0.4}


def test_next_names_the_rows_that_deserve_the_dear_test(nextbest):
    keys = 'sheet = "runs.csv"\nmaximize = "late"\nstand_ins = {late = "early"}\n'
    Path("s.toml").write_text(keys + "[parameters]\nx = {low = 0, high = 9}\n")
    Path("runs.csv").write_text("x,early,late\n1,2,5\n2,3,7\n3,5,11\n4,6,13\n0,1,\n6,9,\n")
    said = nextbest("next", "s.toml").err
    assert "Row 7 deserves the test of late" in said
    assert "Row 6" not in said


PREEMPTED = """
import os, pathlib, signal, sys
done, folder = int(os.environ["NEXTBEST_STEP"]), pathlib.Path(os.environ["NEXTBEST_FOLDER"])
assert not done or (folder / str(done)).exists()
for step in range(done + 1, 11):
    (folder / str(step)).touch()
    print("loss", 1 / step)
    if step % 3 == 0:
        sys.exit(75) if step % 2 or os.name == "nt" else os.kill(os.getpid(), signal.SIGTERM)
"""


def test_a_preempted_program_is_told_its_folder_and_where_to_go_on(nextbest):
    Path("s.toml").write_text(f"resumable = true\n{FILE}")
    Path("train.py").write_text(PREEMPTED)
    nextbest("run", "s.toml", "--budget", "1", "--", sys.executable, "-S", "train.py", "{x}")
    with Study.load("s.db") as study:
        assert study.best.curve == {step: 1 / step for step in range(1, 11)}


def test_an_export_keeps_the_last_values_of_a_stopped_trial_apart_from_results(nextbest):
    Path("s.toml").write_text(FILE)
    with load_study("s.toml", stopping=lambda *_: True) as study:
        study.report({"x": 0.5}, 1, 0.25)
    (row,) = csv.DictReader(nextbest("export", "s.toml", "--format", "csv").out.splitlines())
    assert (row["loss"], row["last loss"], row["state"]) == ("cancelled", "0.25", "stopped")
