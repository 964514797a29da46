import html
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import pymc_bridge as pb
from pymc_bridge.text.numbers import exponential, with_error
from tests import known
from tests.known import made_up

NAMES = ["a_b & 50% <c>", "$x", r"$\frac$ y ~ 1|g", "*[x](y)*"]


@pytest.fixture
def table():
    return pb.compare({name: made_up(-200 * i - 1.23456, 0.004) for i, name in enumerate(NAMES)})


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [(-40.300591, 0.00042, "-40.3006 ± 0.0004"), (1.26, 0.012, "1.260 ± 0.012"), (-1.5, 0, "-1.500000")],
)
def test_numbers_are_rounded_to_their_errors(value, error, text):
    assert with_error(value, error) == text


@given(st.floats(-5000, 5000))
def test_bayes_factor_of_any_size(log_bf):
    assert float(np.log(np.longdouble(exponential(log_bf, 1e-5)))) == pytest.approx(log_bf, abs=6e-4)


@given(st.text(st.sampled_from("ab \\`*_[]()|~$#^&<>!-+.;\"'"), min_size=1).filter(lambda s: s == s.strip()))
def test_any_name_comes_out_of_markdown_as_typed(name):
    page = (
        MarkdownIt("commonmark")
        .enable(["table", "strikethrough"])
        .render(pb.report({name: made_up(0), 1: made_up(-1)}))
    )
    cell = re.search(r"<td[^>]*>(.*?)</td>", page)[1]
    assert "<" not in cell
    assert html.unescape(cell) == name


def test_latex(table):
    text = pb.report(table, format="latex")
    assert r"a\_b \& 50\% \textless{}c\textgreater{} & -1.235 $\pm$ 0.004" in text
    assert r"\$x & -201.235 $\pm$ 0.004 & -200.000 $\pm$ 0.006 & 1.38e-87" in text


def test_report_has_corrections_warnings_versions_and_references():
    fit = known.normal_mean(np.log([2.0]))
    with pytest.warns(pb.BridgeWarning):
        result = known.compute(*fit[:2], transformed={"y": "log"}, target_mcse=1e-9, max_evaluations=2000)
    null = known.compute(None, known.point_null([2.0]).model)
    curve = pb.prior_sensitivity(*fit[:2], var_names="mu", scales=[0.5], transformed={"y": "log"}, null=null)
    results = {"log": result, "null": null}
    text = pb.report(results, inclusion=pb.inclusion(results, {"log": ["mu"], "null": []}), sensitivity=curve)
    for part in (
        "-0.693147 for the Jacobian",
        "Target missed",
        pb.__version__,
        "Statistica Sinica",
        "| mu |",
        "| 0.5 |",
    ):
        assert part in text
    np.testing.assert_array_equal(pb.plot_sensitivity(curve).containers[0][0].get_ydata(), curve.log_bf)


def test_summary_keeps_names_as_text():
    fit = known.point_null(name="<b>")
    shown = pb.summary(known.compute(None, fit.model, transformed={"<b>": "log"}))
    assert "'<b>'" in repr(shown)
    assert "<b>" not in shown._repr_html_()
