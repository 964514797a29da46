import matplotlib.pyplot as plt
import numpy as np
import pytest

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
