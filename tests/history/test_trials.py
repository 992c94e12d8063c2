import math
import pickle

import numpy as np

from nextbest import Minimize, Real, Study
from nextbest.history.trials import Curve, Report, own_columns, record


def of(value):
    return Report(value, {}, {}, {}, ())


def test_every_version_stays_what_a_sorted_dict_of_its_reports_was():
    rng, versions = np.random.default_rng(0), [(Curve(), {})]
    for value in rng.random(200):
        curve, plain = versions[-1 if rng.random() < 0.7 else rng.integers(len(versions))]
        step = max(max(plain, default=0) + int(rng.integers(-2, 4)), 1)
        versions.append((curve.with_report(step, of(value)), dict(sorted({**plain, step: value}.items()))))
    for curve, plain in versions[1:]:
        assert list(curve.items()) == list(plain.items())
        assert (list(reversed(curve)), repr(curve)) == (list(reversed(plain)), repr(plain))
        assert pickle.loads(pickle.dumps(curve)) == plain
        assert max(plain) + 1 not in curve
        between = (0.5, 2, 3.3, 7.5, max(plain), max(plain) + 0.1)
        np.testing.assert_allclose(
            curve.at(between)[:, 0], np.interp(between, *np.transpose([*plain.items()]), right=np.nan)
        )
    assert np.isnan(Curve().at((1,)))


def test_a_report_in_order_does_not_copy_those_before(peak_bytes):
    curve = (
        Curve(list(range(1, 9_999)), [of(0.0)] * 9_998)
        .with_report(9_999, of(0.0))
        .with_report(10_000, of(0.0))
    )
    assert peak_bytes(lambda: curve.with_report(10_001, of(0.0)).at((5, 5_000))) < 20_000


def test_a_record_has_the_fields_that_the_trial_has():
    study = Study({"x": Real(0, 1)}, Minimize("y"))
    assert record(study.add({"x": 0.5})) == {
        "id": 0,
        "params": {"x": 0.5},
        "state": "pending",
        "reason": "your own",
    }
    told = record(study.tell(0, {"y": 2, "by": "A"}, noise={"y": 0.5}, block=0, duration=3))
    assert told.keys() == {
        "id",
        "params",
        "state",
        "reason",
        "outcomes",
        "noise",
        "notes",
        "block",
        "duration",
    }
    assert own_columns(study.trials) == {
        "duration": [3],
        "block": [0],
        "state": ["done"],
        "reason": ["your own"],
        "error": [None],
    }


def test_only_a_failure_by_nan_lacks_a_number(tmp_path):
    with Study({"x": Real(0, 1)}, Minimize("y"), storage=tmp_path / "study.db") as study:
        for x in (0.1, 0.2, 0.3):
            study.tell({"x": x}, {"y": math.nan, "z": x})
        study.tell(1, 5.0)
        study.fail(2, "it leaked", correct=True)
    with Study.load(tmp_path / "study.db") as study:
        assert [trial.lacks_number for trial in study.trials] == [True, False, False]
