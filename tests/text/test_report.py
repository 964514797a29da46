import html
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import pymc_bridge as pb
from pymc_bridge.formatting import exponential, with_error
from tests import known
from tests.known import made_up

NAMES = ["a_b & 50% <c>", "$x", r"$\frac$ y ~ 1|g", "*[x](y)*"]


@pytest.fixture
def table():
    return pb.compare({name: made_up(-200 * i - 1.23456, 0.004) for i, name in enumerate(NAMES)})


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (-40.300591, 0.00042, "-40.3006 ± 0.0004"),
        (1.26, 0.012, "1.260 ± 0.012"),
        (-1.5, 0, "-1.5000"),
        (-1.2051127, 2.8e-6, "-1.2051 ± 0.0001"),
    ],
)
def test_numbers_are_rounded_to_their_errors(value, error, text):
    assert with_error(value, error) == text


@given(st.floats(-5000, 5000))
def test_bayes_factor_of_any_size(log_bf):
    assert float(np.log(np.longdouble(exponential(log_bf, 4)))) == pytest.approx(log_bf, abs=6e-4)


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
    assert r"a\_b \& 50\% \textless{}c\textgreater{} & $-1.235$ & $0.000$" in text
    assert r"\$x & $-201.235$ & $-200.000$ & $0.006$ & $1.38\times 10^{-87}$ & \parbox" in text
    assert (
        set(re.findall(r"\\cite\{(\w+)", text)) == set(re.findall(r"@\w+\{(\w+)", text)) == {"abrilpla2023", "kass1995"}
    )
    assert re.findall(r"\\ref\{(.*?)\}", text) == re.findall(r"\\caption.*\\label\{(.*?)\}", text) == ["tab:models"]


def test_digits_scale_and_direction():
    table = pb.compare({"effect": made_up(0, 1e-6), "null": made_up(np.log(4.5), 1e-6)}, reference="null")
    text = pb.report(table, digits=2, scale="jeffreys", bf01=True)
    assert "| effect | 0.00 | 1.50 | &lt; 0.01 | 4.5 | moderate for the reference | 0.18 |" in text
    assert "BF01 is the Bayes factor for the reference, null against each model" in text


def test_report_has_the_models_and_gives_advice_as_a_warning():
    fit = known.normal_mean(np.log([2.0]), prior_sd=2.5)
    with pytest.warns(pb.BridgeWarning):
        result = known.compute(*fit[:2], transformed={"y": "log"}, target_mcse=1e-9, max_evaluations=2000)
    null = known.compute(None, known.point_null([2.0]).model)
    options = {"var_names": "mu", "scales": [0.5], "transformed": {"y": "log"}}
    curves = [pb.prior_sensitivity(*fit[:2], null=against, **options) for against in (null, "mu = 0")]
    tests = pb.hypothesis(*fit[:2], ["abs(mu) < 0.1", "0 > mu"], transformed={"y": "log"})
    results = {"log": result, "null": null}
    terms = pb.inclusion(results, {"log": ["mu", "all"], "null": ["all"]})
    with pytest.warns(pb.BridgeWarning, match="log: Target missed"):
        text = pb.report(results, inclusion=terms, hypotheses=tests, sensitivity=curves)
    for part in (
        "The data were 1 observation.",
        r"The model log was y \~ Normal(mu=mu, sigma=1).",
        "| mu | Normal(mu=0, sigma=2.5) |",
        "that mu lies within 0.1 of zero; that mu is less than 0.",
        "against the null (the null model)",
        "against the null (mu = 0)",
        "-0.6931 for the Jacobian",
        pb.__version__,
        "Frühwirth-Schnatter, S. (2004)",
        "| 0.5 | 1.25 |",
    ):
        assert part in text
    assert "Target missed" not in text
    assert list(terms.index) == ["mu"]
    drawn = pb.plot_sensitivity(curves[0]).containers[0][0]
    np.testing.assert_array_equal(drawn.get_xydata().astype(float), [[1.25, curves[0].log_bf[0]]])


def test_summary_keeps_names_as_text():
    fit = known.point_null(name="<b>")
    shown = pb.summary(known.compute(None, fit.model, transformed={"<b>": "log"}))
    assert "'<b>'" in repr(shown)
    assert "<b>" not in shown._repr_html_()
