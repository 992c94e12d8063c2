"""Steps and stand-ins on the command line."""

import json
import sys
from pathlib import Path

from nextbest import Study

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
    nextbest("run", "s.toml", "--budget", "3", "--", sys.executable, "train.py", "{x}")
    with Study.load("s.db") as study:
        first, second, _ = study.trials
    assert (first.outcomes, len(first.curve)) == ({"loss": 0.1}, 10)
    assert (second.state, second.curve) == ("stopped", {1: 1, 2: 0.5})
    assert Path("saved").exists() or sys.platform == "win32"


def test_a_step_is_told_as_json_and_the_state_says_whether_to_go_on(nextbest):
    Path("s.toml").write_text(FILE)
    nextbest("ask", "s.toml", "-n", "2")
    told = [nextbest("tell", "s.toml", json.dumps({"id": n, "step": 2, "result": 0.4})).out for n in (0, 1)]
    assert [json.loads(each)["state"] for each in told] == ["pending", "stopped"]
    assert json.loads(told[0])["curve"] == {"2": 0.4}


def test_next_names_the_rows_that_deserve_the_dear_test(nextbest):
    keys = 'sheet = "runs.csv"\nmaximize = "late"\nstand_ins = {late = "early"}\n'
    Path("s.toml").write_text(keys + "[parameters]\nx = {low = 0, high = 9}\n")
    Path("runs.csv").write_text("x,early,late\n1,2,5\n2,3,7\n3,5,11\n4,6,13\n0,1,\n6,9,\n")
    said = nextbest("next", "s.toml").err
    assert "Row 7 deserves the test of late" in said
    assert "Row 6" not in said
