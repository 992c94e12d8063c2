"""Writes a file like format-2.db, at the path given: python tests/storage/make_format_2.py new.db

Once format 2 is released, that fixture stands for the files that users have, and is never written again.
"""

import sys

import pandas as pd

from nextbest import Above, Below, Binary, Bounded, Maximize, Preference, Real, Study

SPACE = {"heat": Real(20, 100)}


def write(path):
    goal = {"objective": Maximize("yield"), "constraints": ["stable == 1", "impurity <= 2"]}
    with Study(
        SPACE, **goal, outcomes={"yield": Bounded(0, 100)}, seed=0, storage=path, name="kinds"
    ) as study:
        study.tell(
            {"heat": 50}, {"yield": Above(90), "impurity": Below(0.05), "stable": True, "log": "a.txt"}
        )
        study.tell({"heat": 70}, {"yield": 95, "impurity": Below(5), "stable": True})
        study.tell({"heat": 90}, {"yield": 97, "impurity": 1, "stable": False})
    with Study(SPACE, Maximize("sticks"), seed=0, storage=path, name="declared later") as study:
        study.tell({"heat": 50}, True)
    Study(
        SPACE, Maximize("sticks"), outcomes={"sticks": Binary()}, storage=path, name="declared later"
    ).close()
    with Study(SPACE, Preference(), seed=0, storage=path, name="retracted") as study:
        study.prefer({"heat": 30}, over={"heat": 40})
        study.prefer({"heat": 50}, over={"heat": 40})
        study.retract(0)
    paying = {"steps": 2, "cost": "heat", "stopping": lambda trial, history: trial.id == 1}
    with Study(SPACE, Maximize("yield"), **paying, seed=0, storage=path, name="steps") as study:
        for heat, step, value in ((30, 1, 5), (30, 2, 6), (40, 1, 1)):
            study.report({"heat": heat}, step, value, duration=step)
    with Study(SPACE, Maximize("yield"), seed=0, storage=path, name="blocks") as study:
        study.tell({"heat": 50}, 61.5, block="Tuesday")
        study.tell({"heat": 70}, 70, block=2)
    with Study(SPACE, Maximize("yield"), seed=0, storage=path, name="known") as study:
        study.learn_from(pd.DataFrame({"heat": [30, 60, 90], "yield": [1, 2, None]}), name="old")
        study.tell({"heat": 50}, 5)
        study.change_space({**SPACE, "stir": Real(0, 900)}, earlier={"stir": 300})


if __name__ == "__main__":
    write(sys.argv[1])
