import numpy as np
import pymc as pm
import pytest

import pymc_bridge as pb
from tests.known import compute

Y = np.array([1.0, 2.0, 4.0])


def result_of(likelihood):
    with pm.Model() as model:
        likelihood()
    return compute(None, model)


def normal(y, name="y"):
    return lambda: pm.Normal(name, observed=y)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (normal(Y), normal(np.log(Y)), "values differ"),
        (normal(Y), normal(Y[:2]), "3 values against 2"),
        (normal(Y), lambda: pm.Poisson("y", 2, observed=Y), "probability"),
        (normal(Y), lambda: pm.Censored("y", pm.Normal.dist(), None, 4, observed=Y), "censoring"),
        (lambda: pm.Binomial("y", 5, 0.5, observed=Y), lambda: pm.Binomial("y", 6, 0.5, observed=Y), "trials"),
    ],
)
def test_other_observations_are_refused(first, second, cause):
    results = {"a": result_of(first), "b": result_of(second)}
    with pytest.raises(pb.BridgeError, match=cause):
        pb.compare(results)
    assert len(pb.compare(results, check_data=False)) == 2


@pytest.mark.parametrize("other", [normal(Y, "z"), lambda: (normal(Y[:1], "p")(), normal(Y[1:], "q")())])
def test_same_observations_under_other_names(other):
    table = pb.compare({"a": result_of(normal(Y)), "b": result_of(other)})
    np.testing.assert_allclose(table.weight, 0.5)


@pytest.mark.parametrize("other", [normal(Y[::-1]), lambda: pm.Potential("y", pm.logp(pm.Normal.dist(), Y))])
def test_unconfirmed_observations(other):
    with pytest.warns(pb.BridgeWarning, match="could not be sure"):
        pb.compare({"a": result_of(normal(Y)), "b": result_of(other)})
