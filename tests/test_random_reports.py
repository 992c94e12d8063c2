"""The report of a random study of any kind can be built, and agrees with itself."""

import math
import os
import re

import numpy as np
import pytest
from bs4 import BeautifulSoup

from nextbest import Below, Categorical, Integer, Maximize, Minimize, Mixture, Real, Space, Study
from nextbest.report import report_html


def random_study(rng):
    def sometimes():
        return rng.random() < 0.3

    parameters, rules, options = {"x": Real(0, 1), "c": Categorical(["p", "q", "r"])}, [], {}
    if sometimes():
        parameters |= {name: Real(0, 1) for name in "uvw"}
        rules = [Mixture([*"uvw"], 1)]
    if sometimes():
        parameters["n"] = Integer(1, 9, when="x > 0.3")
    if sometimes():
        parameters["effort"] = Integer(1, 81, log=True, fidelity=True)
    if sometimes():
        options = [{"across": "c"}, {"tolerances": {"x": 0.05}}, {"steps": 4}][rng.integers(3)]
    objectives = [Maximize("y"), Minimize("z")][: 1 + sometimes()]
    constraints = [each for each in ("z <= 0.7", "ok") if sometimes()]
    study = Study(Space(parameters, rules), objectives, constraints=constraints, seed=0, **options)
    settings, noise = study.space.sample(int(rng.choice([1, 4, 9, 20])), seed=rng), rng.choice([0, 0.1])
    has_blocks, has_limits = sometimes(), sometimes()
    for row, setting in enumerate([*settings, *settings[: 2 * sometimes()]]):
        setting = {**setting, **(study.space.full_fidelity if row % 3 else {})}
        x, (first, second) = setting["x"], noise * rng.normal(size=2)
        y, z = x * (1 + (setting["c"] == "p")) + setting.get("u", 0) + first, x**2 + second
        result = {"y": y, "z": Below(0.1) if has_limits and z < 0.1 else z, "ok": x < 0.8}
        if rng.random() < 0.1:
            [study.fail, study.cancel, study.add][rng.integers(3)](setting)
        else:
            result["z"] = math.nan if rng.random() < 0.05 else result["z"]
            study.tell(setting, result, block=row // 5 if has_blocks else None)
    return study


def assert_no_trade_off_beats_the_advice(study, page):
    """The recommendation is one of the best results listed, or else the report says why not."""
    listed = {int(re.match(r"\d+", row.td.text)[0]) for row in page.select("#leaders tbody tr")}
    if listed and page.find(id="advice") and not listed & {each.id for each in study.recommend().trials}:
        reasons = r"It is no measured trade-off, since|The best measured .*, but|Forecasts are means over"
        assert re.search(reasons, page.find(id="trust").text)


@pytest.mark.parametrize("seed", range(int(os.environ.get("NEXTBEST_TEST_REPORTS", "2"))))
def test_a_report_agrees_with_itself(seed):
    study = random_study(np.random.default_rng(seed))
    before = study.trials
    page = BeautifulSoup(report_html(study), "html.parser")
    assert study.trials == before

    listed = [int(re.match(r"\d+", row.td.text)[0]) for row in page.select("#trials tbody tr")]
    counts = [int(badge.text.split()[0]) for badge in page.select("header .badge")]
    assert listed == list(range(len(before))) and sum(counts) == len(before)
    prose = " ".join(each.text for each in page("p"))
    named = re.findall(r"\d+", " ".join(re.findall(r"\btrials? (\d+(?:(?:, | and )\d+)*)", prose)))
    assert set(map(int, named)) <= set(listed)
    assert_no_trade_off_beats_the_advice(study, page)
    if page.find(id="next").p.text.startswith("Go on"):
        assert page.select("#next tbody tr")
