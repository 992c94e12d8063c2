import math

import pytest

from nextbest.cli.output import by_convention, by_patterns, compile_patterns, lines_of
from nextbest.support.errors import InvalidInput, TrialFailed


@pytest.fixture
def printed(tmp_path):
    def printed(content):
        (tmp_path / "log").write_bytes(content)
        return lines_of(tmp_path / "log")

    return printed


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"epoch 1 loss 0.9\nepoch 2 loss=-1.5e-3.\ndone\n\n", {"loss": -1.5e-3}),
        (b"\xff 10%\r100%\r\x1b[32m0.25\x1b[0m on gpu0, info\n", {"loss": 0.25}),
        (b" ENERGY = 1.5D-03\n", {"loss": 1.5e-3}),
        (b"tensor(0.31, device='cuda:0', grad_fn=<MeanBackward0>)\n", {"loss": 0.31}),
        (b"step,loss\n3,0.25\n", {"loss": 0.25}),
        (b"step 9 loss inf\n", {"loss": math.inf}),
        (b'{"loss": 1}\n{"loss": 2, "seconds": 3, "tag": "a"}\ntook 12 s\n', {"loss": 2, "seconds": 3}),
        (b'{"lr": 0.1}\n0.7\n', {"loss": 0.7}),
        (b"loss 0.31\nDone in 12s\n", {"loss": 0.31}),
        (b"0.31\nElapsed 00:12\n", {"loss": 0.31}),
        (b"Loss: 0.31, accuracy 0.9, 1,000 steps\nSaved 3 files\n", {"loss": 0.31}),
        (b"epoch 9 loss 0.5\n0.31\n", {"loss": 0.31}),
        (b"took 12 s\n", {"loss": 12}),
        (b"step 3\nscore 0.31\n", {"loss": 0.31}),
        ("−0.31\n".encode(), {"loss": -0.31}),
        ("score –2e−3 ± 0.02\n".encode(), {"loss": -0.002}),
    ],
)
def test_the_result_is_a_json_line_or_the_last_number(printed, content, expected):
    assert by_convention(printed(content), ["loss"]) == expected


@pytest.mark.parametrize(
    ("content", "outcomes"),
    [
        (b"done\n", ["loss"]),
        (b'1\n{"los": 1, "step": 9}\n', ["loss"]),
        (b"{'loss': 1, 'step': 9}\n", ["loss"]),
        (b"0.5\n", ["loss", "cost"]),
    ],
)
def test_no_result_is_made_up(printed, content, outcomes):
    with pytest.raises(TrialFailed, match="printed no result"):
        by_convention(printed(content), outcomes)


@pytest.mark.parametrize(
    "content",
    [b"cost 1,234.5 EUR\n", b"loss 0,25\n", b"1,234,567\n", b"loss 0,25 at step 3\n", "2×10⁻³".encode()],
)
def test_a_number_with_a_comma_is_not_guessed_at(printed, content):
    with pytest.raises(TrialFailed, match="one number or two"):
        by_convention(printed(content), ["loss"])


@pytest.mark.parametrize(
    "content",
    [
        b"score 0.31\nDone in 12s\n",
        b"epoch 9 loss 0.5\nscore: 0.31\n",
        b"42\n3 mm\n",
        b"loss 2 best loss 1\n",
    ],
)
def test_a_result_that_could_be_either_of_two_numbers_is_refused(printed, content):
    with pytest.raises(TrialFailed, match="not clear which number"):
        by_convention(printed(content), ["loss"])


@pytest.mark.parametrize("pattern", [r"(-?[\d.]+)", r"loss (\S+)"])
def test_a_pattern_reads_a_unicode_minus(printed, pattern):
    assert by_patterns(printed("loss −0.31".encode()), compile_patterns([pattern], ["y"])) == {"y": -0.31}


def test_patterns_take_their_last_match(printed):
    patterns = compile_patterns([r"loss=loss=(\S+)", r"time=(\d+) s"], ["loss", "time"])
    assert by_patterns(printed(b"loss=3\nloss=2 after 40 s\n7\n"), patterns) == {"loss": 2, "time": 40}
    with pytest.raises(TrialFailed, match="matches"):
        by_patterns(printed(b"loss=3\n"), patterns)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("a=(", "not a regular expression"), ("a=1", "one group"), ("(1)", "must begin"), ("a=(1)", "for each")],
)
def test_bad_patterns_are_refused(pattern, message):
    with pytest.raises(InvalidInput, match=message):
        compile_patterns([pattern], ["a", "b"])


@pytest.mark.parametrize("last", [b'{"loss": 0.2,}', b'{"loss": nan}', b'{"loss": .2}', b'{"loss": 0.'])
def test_an_earlier_line_does_not_stand_in_for_one_that_is_not_json(printed, last):
    with pytest.raises(TrialFailed, match="is not JSON"):
        by_convention(printed(b'{"loss": 0.9}\n' + last), ["loss"])
    assert by_convention(printed(last + b'\n{"loss": 0.1}'), ["loss"]) == {"loss": 0.1}
