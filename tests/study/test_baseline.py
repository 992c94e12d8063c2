import numpy as np
import pytest

from nextbest import Categorical, Integer, InvalidInput, Maximize, Minimize, Study

SPACE = {"level": Integer(1, 9), "file": Categorical([*"abc"])}
SIZES = {"a": 1.0, "b": 3.0, "c": 8.0}


def searched(seed, seconds, **options):
    study, rng = (
        Study(SPACE, Minimize("time"), across="file", seed=seed, **options),
        np.random.default_rng(seed),
    )

    def program(p):
        return {
            "time": SIZES[p["file"]] * seconds(p["level"]) * rng.normal(1, 0.03),
            "level seen": p["level"],
        }

    return study.run(program, 10), program


def test_the_stated_gain_is_from_fresh_runs_and_holds():
    held = []
    for seed in range(10):
        study, program = searched(seed, lambda level: 1 + 0.03 * level)
        gain = study.check_gain(program, {"level": 9})
        assert gain.trials == tuple(sorted(study.trials[10:], key=gain.trials.index)) and len(
            gain.trials
        ) in (0, 24)
        held.append(abs(gain.gain - 4 * 0.03 * (9 - gain.params["level"])) <= gain.margin)
    assert sum(held) >= 7
    share = 100 * gain.gain / gain.baseline
    assert (
        gain.is_shown and str(gain).startswith(f"{share:.0f}% ± ") and "better than the baseline" in str(gain)
    )


def test_where_nothing_is_better_a_gain_is_rarely_claimed():
    runs = (searched(seed, lambda level: 1.0) for seed in range(30))
    gains = [study.check_gain(program, {"level": 5}) for study, program in runs]
    assert sum(each.is_shown for each in gains) <= 4
    assert all(each.is_shown != str(each).startswith("No gain over the baseline was shown") for each in gains)


def test_the_baseline_itself_is_not_run_against_itself():
    study, program = searched(0, lambda level: level)
    assert (
        "nothing better" in str(study.check_gain(program, study.recommend().params))
        and len(study.trials) == 10
    )


def test_a_fresh_run_that_fails_or_breaks_a_limit_spoils_the_claim():
    study, program = searched(0, lambda level: level, constraints="`level seen` <= 20")
    failing = study.check_gain(lambda p: program(p) if p["file"] != "b" else np.nan, {"level": 9}, rounds=2)
    broken = study.check_gain(lambda p: program(p) | {"level seen": 21}, {"level": 9}, rounds=2)
    assert not (failing.is_shown or broken.is_shown)
    assert "4 fresh runs gave no result" in str(failing) and "broke a limit in 6" in str(broken)


def test_fresh_runs_are_not_stopped_early_and_the_worst_case_counts():
    study = Study({"x": Integer(1, 9)}, Maximize("y"), steps=4, stopping=lambda *_: True, seed=0)
    for x in range(1, 10):
        study.tell({"x": x}, x)
    assert study.check_gain(lambda p: (yield from [p["x"]] * 4), {"x": 2}, rounds=2).gain == 7
    study = Study(SPACE, Minimize("time", worst=0), across="file", seed=0)
    study.run(program := lambda p: p["level"] * SIZES[p["file"]], 12)
    assert study.check_gain(program, {"level": 3}).gain == 16


@pytest.mark.parametrize(
    ("baseline", "message"),
    [({}, "incomplete"), ({"level": 1, "file": "a"}, "every case"), ({"levl": 1}, "Did you mean")],
)
def test_a_bad_baseline_is_refused(baseline, message):
    with pytest.raises(InvalidInput, match=message):
        Study(SPACE, Minimize("time"), across="file").check_gain(print, baseline)
