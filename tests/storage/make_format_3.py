"""Writes a file like format-3.db, at the path given: python tests/storage/make_format_3.py new.db

Once format 3 is released, that fixture stands for the files that users have, and is never written again.
"""

import sys

from nextbest import Below, Categorical, Maximize, Minimize, Real, Study

SPACE = {"heat": Real(20, 100)}


def write(path):
    with Study(SPACE, Maximize("yield"), seed=0, storage=path, name="corrected") as study:
        study.once("first", lambda: {"id": study.tell({"heat": 50}, 61.5, block="Mon").id}, "tell 61.5")
        study.replace(0, {"heat": 55})
    with Study(SPACE, Maximize("yield"), steps=2, seed=0, storage=path, name="steps") as study:
        study.report({"heat": 50}, 1, {"yield": Below(5), "impurity": 0.5})
        study.report({"heat": 50}, 2, {"yield": 6, "impurity": 0.7})
    space, aim = SPACE | {"substrate": Categorical(["A", "B"])}, {"across": "substrate", "seed": 0}
    with Study(space, Maximize("yield", worst=0.5), storage=path, name="cases", **aim) as study:
        study.tell({"heat": 50, "substrate": "B"}, 40)
    aim = {"constraints": "yield >= 50", "tolerances": {"heat": 3}, "seed": 0}
    with Study(SPACE, storage=path, name="limits", **aim) as study:
        study.tell({"heat": 50}, {"yield": 40})
    aim = {"objective": [Maximize("yield"), Minimize("cost")], "resumable": True, "seed": 0, "storage": path}
    with Study(SPACE, steps=2, name="resumed", **aim) as study:
        study.report({"heat": 50}, 2, {"yield": 6, "cost": 1})
    with Study(SPACE, steps=4, name="resumed", **aim) as study:
        study.report(study.ask(), 3, {"yield": 7, "cost": 2})


if __name__ == "__main__":
    write(sys.argv[1])
