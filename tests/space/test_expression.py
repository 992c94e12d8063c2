import math
import random
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextbest.space import Expression
from nextbest.support.errors import InvalidInput

A, B = np.array([0.5, 2.0, 3.0]), np.array([1.0, 2.0, -1.0])
Y = np.arange(12.0).reshape(3, 4)
VALUES = {"a": A, "b": B, "y": Y, "kind": np.array(["x", "it's", None], dtype=object)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - b - 1 + 2 * a / b", A - B - 1 + 2 * A / B),
        ("-a ** 2 + a // 2 + a % 2", -(A**2) + A // 2 + A % 2),
        ("a - (b - 1)", A - B + 1),
        ("1 < a <= 2", [False, True, False]),
        ("a > 1 and not b < 0 or a == 0.5", [True, True, False]),
        ("a in [2, 3]", [False, True, True]),
        ("kind not in ('x', None)", [False, True, False]),
        ("kind == 'it''s'", [False, True, False]),
        ("where(kind == 'x', a, b)", [0.5, 2, -1]),
        ("(a > 1) + (b > 0)", [1, 2, 1]),
        ("max(a, b, 1) + min(a, b)", [1.5, 4, 2]),
        ("sqrt(abs(b)) * cos(pi * a) + log10(a)", np.sqrt(abs(B)) * np.cos(math.pi * A) + np.log10(A)),
        ("y[3] - y[-4]", [3, 3, 3]),
        ("sum(y[1:3]) + mean(y[::2]) + max(y)", [7, 23, 39]),
        ("norm(y - [0, 1, 2, 3])", [0, 8, 16]),
        ("sum([a, b]) + max([a, b])", A + B + np.maximum(A, B)),
        ("a +\n b", A + B),
    ],
)
def test_values_agree_with_numpy(text, expected):
    np.testing.assert_allclose(Expression(text)(VALUES), expected)


def test_any_string_is_a_name():
    expression = Expression("yield + lambda * `c (%)` + µ + `a``b` + min + `and` + yield")
    assert expression.names == ("yield", "lambda", "c (%)", "µ", "a`b", "min", "and")
    assert expression(dict.fromkeys(expression.names, 2)) == 16


def test_leading_axes_broadcast():
    assert Expression("a * y[0]")({"a": A, "y": np.ones((5, 3, 4))}).shape == (5, 3)


def test_overflow_and_domain_errors_are_quiet():
    assert Expression("9 ** 9 ** 9 ** 9")({}) == np.inf
    assert np.isnan(Expression("log(-1) + 1 / 0")({}))


def test_margins_are_positive_where_the_inequalities_hold():
    margins = Expression("1 <= a + b < 3 and `b` > -a").margins()
    for margin, expected in zip(margins, [A + B - 1, 3 - A - B, B + A], strict=True):
        np.testing.assert_allclose(margin(VALUES), expected)
        np.testing.assert_allclose(Expression(margin.text)(VALUES), expected)


@pytest.mark.parametrize("text", ["a == 1", "a", "a < 1 or b < 1", "not a < 1", "a < 1 and b != 2"])
def test_only_inequalities_have_margins(text):
    with pytest.raises(InvalidInput, match="not an inequality"):
        Expression(text).margins()


def test_linear_forms():
    assert Expression("2 * (a - 3 * b) / 4 + sqrt(4) - -a").linear() == ({"a": 1.5, "b": -1.5}, 2)
    for text in ["a * b", "1 / a", "a / 0", "abs(a)", "a <= 1", "y[0]", "a + 'x'", "a * 10 ** 400"]:
        assert Expression(text).linear() is None


def test_a_sum_of_a_thousand_terms_is_not_deep():
    weights, _ = Expression(" + ".join(f"0.25 * part_{i}" for i in range(1000))).linear()
    assert len(weights) == 1000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a" * 20_001, "limit is 20,000"),
        ("-" * 5000 + "a", "nested too deeply"),
        ("abs(" * 60 + "a" + ")" * 60, "nested too deeply"),
        ("a" + "*a" * 9000, "nested too deeply"),
        ("(" * 500 + "a" + ")" * 500, "Cannot read"),
        ("[[a, a] * 2, a]", "cannot hold another"),
        ("1 < (1 < a < 2) < 2", "cannot hold another"),
        ("a ^ 2", r"\*\*"),
        ("a = 2", "=="),
        ("sqr(a)", "Did you mean 'sqrt'"),
        ("sqrt(a, b)", "2 arguments"),
        ("Yield /% <= 2", "backticks"),
        ("a.real", "not allowed"),
        ("y[a]", "whole number"),
        ("1e999", "not allowed"),
        ("9" * 5000, "Cannot read"),
        ("a in b", "needs a list"),
        ("", "Cannot read"),
        (3, "must be text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_say_why(text, message):
    with pytest.raises(InvalidInput, match=message) as caught:
        Expression(text)
    assert len(str(caught.value)) < 500


@pytest.mark.parametrize("text", ["'x' * 10 ** 9", "kind + 1", "y[9]", "sum(2)", "max(y[2:2])", "y + a", "c"])
def test_what_cannot_be_computed_is_our_error(text):
    with pytest.raises(InvalidInput):
        Expression(text)(VALUES)


def survives(text):
    """Whether the text could be computed. Only our own error may stop it, and nothing may warn."""
    with warnings.catch_warnings(action="error"):
        try:
            expression = Expression(text)
            expression.linear()
            expression(VALUES)
        except InvalidInput:
            return False
    return True


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.integers(0, 127) | st.integers(0, 0x10FFFF)))
def test_arbitrary_text_raises_only_our_errors(codes):
    survives("".join(map(chr, codes)))


def test_fuzzed_formulas_raise_only_our_errors():
    rng = random.Random(0)
    atoms = ["a", "b", "y", "kind", "0", "2", "1e308", "'x'", "None", "True", "pi", "`a`", "[1, 2]", "1_0"]
    forms = [
        f"{{}} {sign} {{}}"
        for sign in ["+", "-", "*", "/", "//", "%", "**", "<", "<=", "==", "!=", "and", "or", "in", ",", "<<"]
    ]
    forms += [
        "({})",
        "-{}",
        "not {}",
        "[{}, {}]",
        "{}[0]",
        "{}[::0]",
        "{}[1:]",
        "where({}, {}, {})",
        "{}({})",
    ]
    forms += [f"{name}({{}})" for name in ("sum", "max", "norm", "log", "round", "std")] + [
        "clip({}, {}, {})"
    ]
    noise = [*"()[]`'\"\\#.:*\n\0é1e_ ", "\ud800", "if", "0x", "1j", "...", "lambda"]

    def formula(depth):
        if depth == 0 or rng.random() < 0.2:
            return rng.choice(atoms)
        form = rng.choice(forms)
        return form.format(*(formula(depth - 1) for _ in range(form.count("{}"))))

    def damaged(text):
        place = rng.randrange(len(text) + 1)
        return text[:place] + rng.choice(noise) + text[place + rng.randrange(2) :]

    texts = [formula(3) for _ in range(2000)]
    assert sum(map(survives, texts + list(map(damaged, texts)))) > 500
