"""The language of --where."""

import pickle

import numpy as np
import pytest

from clusterlib.expressions import parse
from clusterlib.units import FOOT

A, B = np.random.default_rng(0).integers(-4, 9, (2, 200))
COLUMNS = {"A": A, "B": B.astype(np.int8), "odd name-1": A}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A == 2 || A > 4 && B <= 1", (A == 2) | ((A > 4) & (B <= 1))),
        ("(A == 2 or A > 4) AND not B != 1", ((A == 2) | (A > 4)) & (B == 1)),
        ("!(A<0)&&B>=-2", (A >= 0) & (B >= -2)),
        ("A - B - 1 > 2 + B * 100 / 50", A - B - 1 > 2 + B * 2),
        ("1 < A <= 5", (A > 1) & (A <= 5)),
        ("abs(A) % 3 == 1 && max(A, B) < .7e1", (np.abs(A) % 3 == 1) & (np.maximum(A, B) < 7)),
        ("isnan(sqrt(`odd name-1`))", A < 0),
        ("A" + "+1" * 1500 + " > 1503", A > 3),
        ("(" * 39 + "A > 3" + ")" * 39, A > 3),
    ],
    ids=range(9),
)
def test_conditions_equal_numpy(text, expected):
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(parse(text))).evaluate(COLUMNS), expected)


def test_names_and_lengths():
    expression = parse("B > 1m && A < B")
    assert expression.names == ("B", "A")
    np.testing.assert_array_equal(expression.evaluate(COLUMNS, FOOT), (B > 3.28) & (A < B))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "ends where"),
        ("A = 2", "write =="),
        ("A > 1 & B > 1", "write &&"),
        ("A == 5 || 6", "compare in full"),
        ("(A > 1", r"'\)'"),
        ("A > 1,5", "','"),
        ("(A > 1) + 1 > 0", "condition where a number"),
        ("2 > 1", "names nothing"),
        ("A > 2yd", "not a unit"),
        ("__import__('os')", "not a function"),
        ("A.real > 0", "'.'"),
        ("(" * 500 + "A > 1" + ")" * 500, "nested"),
        ("-" * 500 + "A > 1", "nested"),
        ("A > 1 || " * 500 + "A > 1", "longer"),
    ],
    ids=range(14),
)
def test_mistakes_are_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse(text)


@pytest.mark.pdal
def test_functions_equal_pdals():
    import pdal

    points = np.zeros(81, [(name, float) for name in "XYZ"])
    points["Z"] = np.arange(-40, 41) / 8
    names = "abs sqrt floor ceil round log log2 log10 exp exp2 sin cos tan asin acos atan sinh cosh tanh asinh acosh"
    for text in (f"{name}(Z) > {limit}" for name in names.split() for limit in (-0.7, 0.7, 2.1)):
        pipeline = pdal.Filter.expression(expression=text).pipeline(points)
        assert pipeline.execute() == parse(text).evaluate({"Z": points["Z"]}).sum(), text
