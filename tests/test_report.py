import itertools
import re
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

from nextbest import (
    Categorical,
    Integer,
    InvalidInput,
    Maximize,
    Minimize,
    Mixture,
    Preference,
    Real,
    Space,
    Study,
)
from nextbest.advice.naming import Naming
from nextbest.front.briefing import Briefing
from nextbest.plot import calibration
from nextbest.report import report_html, write_report

LINE = {"x": Real(0, 1)}


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_one_file_holds_the_advice_the_plots_and_the_trials(tmp_path):
    study = Study(Space(LINE, ["x <= 0.9"]), Minimize("loss"), seed=0)
    for step in range(9):
        study.tell({"x": step / 10}, (step / 10 - 0.3) ** 2 + 1)
    study.fail({"x": 0.85}, "out of memory")
    write_report(study, tmp_path / "report.html", title="Température")
    parsed = Parsed((tmp_path / "report.html").read_text(encoding="utf-8"))
    for words in (
        "Température",
        "Expect on a",
        "predicts unseen results well",
        "out of memory",
        "x <= 0.9",
    ):
        assert words in parsed.text
    assert len(parsed.addresses) == 4
    for address in parsed.addresses:
        kind, _, content = address.partition(",")
        assert kind == "data:image/svg+xml;base64"
        assert "loss" in "".join(ElementTree.fromstring(b64decode(content)).itertext())
    assert "url(" not in parsed.text


def test_hostile_names_stay_text():
    hostile = ["<script>x</script>", '"><i>', "{{ 7 * 7 }}", "=1+1", "$x^$"]
    study = Study({hostile[0]: Categorical(hostile)}, Maximize(hostile[1]), seed=0)
    study.tell(study.ask(), 1)
    study.fail(study.ask(), "<u>oops</u>")
    parsed = Parsed(report_html(study, title="<em>"))
    assert parsed.tags.isdisjoint({"script", "i", "u", "em"})
    assert all(name in parsed.text for name in [*hostile, "<u>oops</u>", "<em>"])


def test_a_study_without_results_says_so():
    for goal in (Minimize("y"), [Minimize("y"), Minimize("z")], Preference()):
        parsed = Parsed(report_html(Study(LINE, goal)))
        assert "no result yet" in parsed.text
        assert not parsed.addresses


def test_a_space_that_is_used_up_gets_a_report_that_says_so():
    study = Study({"c": Categorical(["p"])}, Minimize("y"))
    study.fail({"c": "p"})
    assert "Nothing can be suggested." in Parsed(report_html(study)).text


def test_a_study_with_nothing_feasible_says_so():
    study = Study(LINE, Minimize("y"), constraints=["heat <= 1"])
    study.tell({"x": 0.5}, {"y": 1, "heat": 2})
    assert "No result meets the constraints" in Parsed(report_html(study)).text


def test_advice_keeps_to_the_context():
    study = Study({"site": Categorical(["north", "south"])}, Maximize("y"))
    study.tell({"site": "north"}, 9)
    study.tell({"site": "south"}, 1)
    assert "<dd>north</dd>" in report_html(study)
    assert "<dd>south</dd>" in report_html(study, fixed={"site": "south"})


def test_a_preference_study_lists_the_favourite_first():
    study = Study(LINE, Preference(), seed=0)
    study.prefer({"x": 0.875}, over={"x": 0.125})
    text = Parsed(report_html(study)).text.partition("Best liked")[2]
    assert text.index("0.875") < text.index("0.125")


def test_a_long_history_is_cut_to_its_latest_rows(monkeypatch):
    monkeypatch.setattr("nextbest.report.MOST_ROWS", 2)
    study = Study(LINE, Minimize("y"))
    for x in (0.125, 0.375, 0.625):
        study.fail({"x": x})
    text = Parsed(report_html(study)).text
    assert "The latest 2 of 3" in text
    assert "0.125" not in text


def test_a_wrong_path_is_refused_and_harms_nothing(tmp_path):
    study, data = Study(LINE, Minimize("y")), tmp_path / "runs.csv"
    data.write_text("precious")
    with pytest.raises(InvalidInput, match=r"End its name in \.html"):
        write_report(study, data)
    with pytest.raises(InvalidInput, match="cannot be written"):
        write_report(study, tmp_path / "missing" / "report.html")
    assert data.read_text() == "precious"


@pytest.fixture
def words(monkeypatch):
    """The text of a report, without its plots."""
    monkeypatch.setattr("nextbest.report.figures", lambda *_: {})
    return lambda *given, **keywords: Parsed(report_html(*given, **keywords)).text.partition(
        "What to do next"
    )[2]


def test_a_model_that_cannot_be_trusted_is_said_to_be_first_of_all(words):
    study = Study(LINE, Minimize("y"))
    for x in (0.25, 0.5, 0.75):
        study.tell({"x": x}, x)
    text = words(study)
    assert text.strip().startswith("Go on: the model cannot be trusted yet")
    assert "cannot be trusted yet" in text
    assert all(caution in text for caution in study.recommend().cautions)


def test_a_chemist_can_read_it(words):
    space = Space({"oil": Real(0, 1000), "water": Real(0, 1000)}, [Mixture(["oil", "water"], 1000)])
    study = Study(space, Maximize("y"), constraints=["stable == 1"])
    study.tell({"oil": 100, "water": 900}, {"y": 1, "stable": True})
    study.tell({"oil": 200, "water": 800}, {"y": 2, "stable": float("nan")})
    text = words(study, naming=Naming([23, 24]))
    assert "oil and water add up to 1000." in text
    assert "23done1pass" in text
    assert "24incomplete" in text
    assert not any(word in text for word in ("Mixture(", "infeasible", "rial "))


def test_tables_keep_to_the_context(words):
    study = Study(LINE | {"site": Categorical(["north", "south"])}, Maximize("y"))
    study.tell({"x": 0.5, "site": "north"}, 987.25)
    study.tell({"x": 0.5, "site": "south"}, 1)
    assert "987.25" in words(study)
    assert "987.25" not in words(study, fixed={"site": "south"})


def test_answers_and_renderings_are_shown(words):
    study = Study(LINE, Preference(), seed=0)
    study.prefer({"x": 0.875}, over={"x": 0.125})
    study.tie({"x": 0.875}, {"x": 0.75})
    text = " ".join(words(study, render=lambda p: f"<shade {1 / (p['x'] - 0.125):.1f}>").split())
    assert "1. trial 0 (x = 0.875) over trial 1 (x = 0.125)" in text
    assert "2. trial 0 (x = 0.875) ties with trial 2" in text
    assert "Trial 0<shade 1.3>" in text
    assert "Trial 1render failed" in text


@pytest.mark.parametrize("scheme", [0, 1], ids=["light", "dark"])
def test_text_has_enough_contrast(scheme):
    def luminance(color):
        levels = np.array(list(bytes.fromhex(color if len(color) == 6 else color * 2))) / 255
        linear = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    palette = re.findall(r":root \{(.*?)\}", report_html(Study(LINE, Minimize("y"))), re.DOTALL)[scheme]
    colors = {name: luminance(color) for name, color in re.findall(r"--(\w+): #(\w+)", palette)}
    for paper, ink in itertools.product(("page", "card"), ("ink", "quiet", "blue", "green", "red", "amber")):
        assert max(colors[paper] / colors[ink], colors[ink] / colors[paper]) >= 4.5


def test_the_text_on_trust_counts_as_its_plot_does():
    study, rng = Study({"x": Real(0, 1)}, Maximize("y"), seed=0), np.random.default_rng(0)
    for row, x in enumerate(np.linspace(0, 1, 40)):
        study.tell({"x": x}, 10 * x + 0.1 * rng.normal() + 4 * (row == 12))  # a slip within the others' range
    text = Briefing.of(study, None).verdicts["y"].text
    inside, size = map(int, re.search(r"(\d+) of (\d+) lie", text).groups())
    labels = calibration(study, ax=Figure().add_subplot()).get_legend_handles_labels()[1]
    outside = [f"{size - inside} outside"] * (inside < size)
    assert labels == [f"{inside} within their 90% range", *outside, "1 left out"]
    assert size == 39 and "leaves out 1 result" in text and "far beyond" not in text


def test_a_study_of_fidelities_has_a_report():
    space = {"rate": Real(0, 1), "epochs": Integer(1, 81, log=True, fidelity=True)}
    study = Study(space, Minimize("loss"), seed=0)
    study.run(lambda p: (p["rate"] - 0.3) ** 2 + 1 / p["epochs"], cost_budget=3)
    assert 'alt="Effects on loss"' in report_html(study)


def test_exact_values_have_no_range_and_a_deviation_has_its_basis():
    study = Study({"x": Real(0, 1)}, Maximize("y"), seed=0)
    for x in [*np.linspace(0, 1, 11), 0.5]:
        study.tell({"x": x}, 13.9 - (x - 0.5) ** 2)
    briefing = Briefing.of(study, None)
    assert str(briefing.forecasts["y"]) == "13.9"
    assert "standard deviation of 0, from 1 pair of repeats" in str(briefing.decision)
