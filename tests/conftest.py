import logging

import matplotlib
import matplotlib.pyplot as plt
import pytensor
import pytest
from hypothesis import settings

from tests import known

matplotlib.use("Agg")
pytensor.config.mode = "NUMBA"  # PyMC 5's own samplers would wait for a C compiler
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
logging.getLogger("pymc").setLevel(logging.CRITICAL)


@pytest.fixture(scope="session")
def _regression():
    return known.regression()


@pytest.fixture
def regression(_regression):
    """A fit whose trace the test may change."""
    return _regression._replace(idata=_regression.idata.copy())


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
