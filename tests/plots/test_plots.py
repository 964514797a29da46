from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import pymc_bridge as pb
from tests import known
from tests.known import made_up

NAMES = ["a_b & 50% <c>", "$x", r"$\frac$ y ~ 1|g", "*[x](y)*"]


@pytest.fixture
def table():
    return pb.compare({name: made_up(-200 * i - 1.23456, 0.004) for i, name in enumerate(NAMES)})


def test_plot_compare(table):
    _, ax = plt.subplots()
    assert pb.plot_compare(table, ax=ax) is ax
    ax.figure.canvas.draw()  # fails on a label that is read as mathematics
    assert [label.get_text().replace(r"\$", "$") for label in ax.get_yticklabels()] == NAMES
    np.testing.assert_allclose(ax.containers[0][0].get_xdata().astype(float), [0, -200, -400, -600])


def test_plot_diagnostics(regression):
    result = known.compute(*regression[:2])
    overlap, chains, path = pb.plot_diagnostics(result)
    assert len(overlap.collections) == 2
    assert list(chains.containers[0][0].get_xdata()) == [0, 1, 2, 3]
    assert path.lines[-1].get_ydata()[-1] == pytest.approx(0, abs=1e-9)
    with pytest.raises(pb.BridgeError, match="exact"):
        pb.plot_overlap(made_up(0))


def test_plot_of_many_models_shows_the_first():
    ax = pb.plot_compare({f"model {i}": known.made_up(-i) for i in range(100)})
    assert len(ax.get_yticks()) == 30
    assert ax.get_title() == "the first 30 of 100 models"


@pytest.mark.parametrize("log_bf", [0.3, 4, 40, -900])
def test_ticks_are_bayes_factors_that_do_not_collide(log_bf):
    ax = pb.plot_compare(pb.compare({"a": made_up(log_bf), "b": made_up(0)}, reference="b"))
    ax.figure.canvas.draw()
    boxes = sorted((label.get_window_extent() for label in ax.get_xticklabels()), key=lambda box: box.x0)
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
    labels = dict(zip((label.get_text() for label in ax.get_xticklabels()), ax.get_xticks(), strict=True))
    assert labels["1"] == 0
    assert all(np.exp(place) == pytest.approx(int(text)) for text, place in labels.items() if text.isdigit())


@pytest.mark.parametrize("text", ["mu = 0", "abs(mu) < 0.2"])
def test_plot_hypothesis(text):
    curves = {line.get_label(): line.get_data() for line in pb.plot_hypothesis(*known.normal_mean()[:2], text).lines}
    for name, law in (("prior", stats.norm()), ("posterior", stats.norm(0.35, 0.5**0.5))):
        grid, density = curves[name]
        assert np.trapezoid(np.abs(density - law.pdf(grid)), grid) < 0.1
