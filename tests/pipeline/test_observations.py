"""Whether a likelihood is normalised, and what it is a probability or a density of."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_bridge as pb
from tests.known import compute

REALS, COUNTS = np.array([0.31, 1.72, 2.0, 0.954, 2.0]), np.array([0, 3, 1, 7, 2])
EVENT, AMOUNTS = REALS < 2, np.array([0, 1.37, 0, 2.461, 0.83])


def result_of(likelihood, **options):
    with pm.Model() as model:
        likelihood()
    return compute(None, model, **options)


def written(logp, y, **options):
    return lambda: pm.CustomDist("y", logp=logp, observed=y, **options)


def derived(graph, y):
    return lambda: pm.CustomDist("y", 0.7, dist=lambda m, size: graph(pm.Normal.dist(m, 2, size=size)), observed=y)


def normal(y):
    return lambda: pm.Normal("y", 0.7, 2, observed=y)


def censored(law):
    return pm.Censored.dist(law, None, 2.0)


def poisson(k):
    return k * np.log(2.5) - 2.5 - pt.gammaln(k + 1)


TWINS = {
    "no bounds": (written(lambda y: np.log(0.4) - 0.4 * y, REALS), lambda: pm.Exponential("y", 0.4, observed=REALS)),
    "counts as floats": (written(poisson, COUNTS), lambda: pm.Poisson("y", 2.5, observed=COUNTS)),
    "whole numbers": (written(lambda y: pm.logp(pm.Normal.dist(0.7, 2), y), COUNTS), normal(COUNTS)),
    "two outcomes": (
        written(lambda k: k * np.log(0.3) + (1 - k) * np.log(0.7), COUNTS % 2, dtype="int64"),
        lambda: pm.Bernoulli("y", 0.3, observed=COUNTS % 2),
    ),
    "survival": (
        written(lambda t: EVENT * np.log(0.4) - 0.4 * t, REALS),
        lambda: pm.Censored("y", pm.Exponential.dist(0.4), None, 2.0, observed=REALS),
    ),
    "hurdle": (
        written(lambda y: pt.switch(pt.eq(y, 0), np.log(0.2), np.log(0.8 * 0.4) - 0.4 * y), AMOUNTS),
        lambda: pm.HurdleGamma("y", 0.8, 1, 0.4, observed=AMOUNTS),
    ),
    "mixture": (
        lambda: pm.Mixture("y", [0.5, 0.5], [censored(pm.Exponential.dist(1.0)) for _ in "ab"], observed=REALS),
        lambda: pm.Censored("y", pm.Weibull.dist(1, 1), None, 2.0, observed=REALS),
    ),
    "clip": (
        derived(lambda x: pt.clip(x, -np.inf, 2.0), REALS),
        lambda: pm.Censored("y", pm.Normal.dist(0.7, 2), None, 2.0, observed=REALS),
    ),
    "round": (
        derived(pt.round, COUNTS),
        written(
            lambda k: pt.log(pt.erf((k - 0.2) / 8**0.5) / 2 - pt.erf((k - 1.2) / 8**0.5) / 2), COUNTS, dtype="int64"
        ),
    ),
}


@pytest.mark.parametrize("name", TWINS)
def test_one_likelihood_written_in_two_ways(name):
    table = pb.compare(dict(zip("ab", map(result_of, TWINS[name]), strict=True)))
    np.testing.assert_allclose(table.log_bf, 0, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "y"), [("survival", REALS), ("hurdle", AMOUNTS), ("mixture", REALS), ("clip", REALS), ("round", COUNTS)]
)
def test_probability_is_not_compared_with_a_density(name, y):
    with pytest.raises(pb.BridgeError, match="censoring, or one has a probability"):
        pb.compare({"a": result_of(TWINS[name][0]), "b": result_of(normal(y))})


@pytest.mark.parametrize(
    ("logp", "y", "total"),
    [
        (lambda y: -(y**2) / 2, REALS, "2.507"),
        (lambda y: -0.4 * y, REALS, "2.5"),
        (lambda k: k * np.log(2.5) - 2.5, COUNTS, "no finite number"),
    ],
)
def test_missing_constant(logp, y, total):
    with pytest.warns(pb.BridgeWarning, match=f"Unnormalised likelihood.* adds up to {total}"):
        kernel = result_of(written(logp, y))
    assert not kernel.reliable
    with pytest.raises(pb.BridgeError, match="in 'kernel' does not add up to 1"):
        pb.compare({"kernel": kernel, "whole": result_of(normal(y))})
    shared = result_of(written(logp, y), improper=["y"])
    assert pb.compare({"a": shared, "b": shared}).evidence["b"] == "weak evidence for this model"


def test_likelihood_that_cannot_be_summed_is_named():
    results = {"series": result_of(written(lambda y: -(pt.cumsum(y) ** 2), REALS)), "whole": result_of(normal(REALS))}
    with pytest.warns(pb.BridgeWarning, match=r"Constants unconfirmed: the likelihoods of \['series'\]"):
        pb.compare(results)


def test_large_offset_hides_no_difference():
    with pytest.raises(pb.BridgeError, match="values differ"):
        pb.compare({"a": result_of(normal(1e9 + REALS)), "b": result_of(normal(1e9 + 2 * REALS))})


def test_observed_trials():
    def likelihood():
        pm.Binomial("k", pm.Poisson("n", 10, observed=COUNTS + 4), 0.4, observed=COUNTS)

    assert pb.compare({"a": result_of(likelihood), "b": result_of(likelihood)}).log_bf["b"] == 0
