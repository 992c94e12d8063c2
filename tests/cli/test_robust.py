import json
import re
import sys
from pathlib import Path

import pandas as pd
import pytest

STUDY = """
storage = "tune.db"
minimize = "time"
across = "file"
seed = 0
[parameters]
level = { low = 1, high = 9, integer = true }
file = { choices = ["1", "3"] }
"""
PROGRAM = "import sys, random; print(int(sys.argv[2]) * (4 + int(sys.argv[1])) + random.random() / 9)"
COMMAND = ["--", sys.executable, "-Sc", PROGRAM, "{level}", "{file}"]


def sheet():
    rows = [
        (temp, time, each) for temp in (20, 35, 50, 65, 80) for time in (1.5, 6) for each in ("A", "<B>", "C")
    ]
    frame = pd.DataFrame(rows, columns=["Temp", "Time", "Substrate"])
    frame["Yield"] = 90 - (frame["Temp"] - 55) ** 2 / 50 + frame["Time"] - 50 * (frame["Substrate"] == "<B>")
    frame.to_csv("runs.csv", index=False)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--setting Substrate",
        "--inputs Temp --inputs Time",
        "--inputs Temp --inputs Time --inputs Substrate",
    ],
)
def test_a_sheet_across_substrates(nextbest, options):
    sheet()
    nextbest("init", "runs.csv", "--maximize", "Yield", "--across", "substrate", *options.split())
    assert 'across = "Substrate"' in Path("runs.toml").read_text()
    assert "Substrate" in json.loads(nextbest("next", "runs.toml", "--format", "json").out)["params"]
    advice = json.loads(nextbest("best", "runs.toml", "--format", "json").out)
    assert advice["params"].keys() == {"Temp", "Time"}
    assert [each["values"] for each in advice["cases"] if each["fault"]] == [{"Substrate": "<B>"}]
    assert re.search(r"In each case.*<B>[^\n]*served badly", nextbest("best", "runs.toml").out, re.DOTALL)
    nextbest("report", "runs.toml")
    assert (
        "<td>&lt;B&gt;</td>" in (page := Path("report.html").read_text(encoding="utf-8"))
        and "<B>" not in page
    )


def test_init_refuses_a_case_that_is_no_input(nextbest):
    sheet()
    assert (
        "Substrate"
        in nextbest("init", "runs.csv", "--maximize", "Yield", "--across", "Substrat", status=1).err
    )
    options = "--across", "Time", "--ignore", "Time"
    assert "must name inputs" in nextbest("init", "runs.csv", "--maximize", "Yield", *options, status=1).err
    assert not Path("runs.toml").exists()


def test_a_study_file_with_tolerances_and_limits_alone(nextbest):
    sheet()
    Path("runs.toml").write_text(
        'sheet = "runs.csv"\noutcome_constraints = "Yield >= 88"\ntolerances = { Temp = 3 }\n[parameters]\n'
        "Temp = { low = 20, high = 80 }\nTime = { low = 1, high = 6 }\n"
        'Substrate = { choices = ["A", "<B>", "C"] }'
    )
    advice = json.loads(nextbest("best", "runs.toml", "--format", "json").out)
    assert abs(advice["params"]["Temp"] - 55) < 8 and advice["tolerance_costs"][0]["name"] == "Temp"
    assert "Within the limits" in nextbest("best", "runs.toml").out
    nextbest("report", "runs.toml")
    assert "Where the limits hold" in Path("report.html").read_text(encoding="utf-8")


def test_run_ends_with_the_gain_over_the_baseline(nextbest):
    Path("tune.toml").write_text(STUDY)
    ended = nextbest("run", "tune.toml", "--budget", "10", "--baseline", "level=6", "--rounds", "3", *COMMAND)
    assert re.fullmatch(
        r"(49|50)(\.\d)?% ± [\d.]+ better than the baseline in time, from 12 fresh runs\.",
        ended.out.splitlines()[-1],
    )
    assert "level = 1" in ended.out and "22 done" in ended.err


def test_run_keeps_a_baseline_that_is_best(nextbest):
    Path("tune.toml").write_text("baseline = { level = 1 }" + STUDY)
    ended = nextbest("run", "tune.toml", "--budget", "8", *COMMAND)
    assert "Keep the baseline" in ended.out and "No gain over the baseline was shown" in ended.out
    assert (
        "every case"
        in nextbest("run", "tune.toml", "--budget", "9", "--baseline", "file=1", *COMMAND, status=1).err
    )
