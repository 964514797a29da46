import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_bridge as pb
from tests import known
from tests.known import SHAPE, assert_right, compute

SQUARES = np.array([24.0, 26.5, 25.5])


def squared(prior_mean):
    """Modes near 5 and -5. The prior's mean sets their shares."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("root", prior_mean, 4) ** 2, 1, observed=SQUARES)
    grid, step = np.linspace(-7, 7, 200001, retstep=True)
    joint = stats.norm.logpdf(grid, prior_mean, 4) + stats.norm.logpdf(SQUARES[:, None], grid**2).sum(0)

    def chains(signs):
        rng = np.random.default_rng(0)
        shares = (special.softmax(np.where(sign * grid > 0, joint, -np.inf)) for sign in signs)
        return known.trace_of(root=np.array([rng.choice(grid, SHAPE[1], p=share) for share in shares]))

    return model, chains, special.logsumexp(joint) + np.log(step), special.softmax(joint)[grid < 0].sum()


@pytest.mark.parametrize("prior_mean", [0, 1.5, -3])
def test_unvisited_mode_is_added(prior_mean):
    model, chains, exact, negative_share = squared(prior_mean)
    with pytest.warns(pb.BridgeWarning, match="posterior summaries miss it"):
        result = compute(chains([1, 1, 1, 1]), model)
    assert_right(result, exact)
    assert result.n_modes == 2
    assert result.unvisited_share == pytest.approx(negative_share, abs=0.005)


def test_mass_comes_from_the_density_not_from_the_share_of_chains():
    model, chains, exact, _ = squared(1.5)
    with pytest.warns(pb.BridgeWarning, match="wrong proportions"):
        assert_right(compute(chains([1, -1, -1, -1]), model), exact)


def mixture(y):
    """Three equal groups. The exact value sums over every assignment of the points to them."""
    with pm.Model() as model:
        pm.NormalMixture("y", w=np.ones(3) / 3, mu=pm.Normal("mean", 0, 6, shape=3), sigma=1, observed=y)
    labels = np.indices([3] * len(y)).reshape(len(y), -1).T
    terms = [stats.multivariate_normal(cov=np.eye(len(y)) + 36 * (a[:, None] == a)).logpdf(y) for a in labels]
    return model, special.logsumexp(terms) - len(y) * np.log(3)


@pytest.mark.filterwarnings("ignore:Unvisited modes")
@pytest.mark.parametrize("switching", [False, True])
def test_label_permutations_count_once(switching):
    model, exact = mixture(np.array([-8.3, -7.6, 0.2, -0.4, 7.7, 8.4]))
    rng = np.random.default_rng(0)
    means = rng.normal(np.array([-15.9, -0.2, 16.1]) / (2 + 1 / 36), (2 + 1 / 36) ** -0.5, (*SHAPE, 3))
    result = compute(known.trace_of(mean=rng.permuted(means, axis=2) if switching else means), model)
    assert_right(result, exact)
    assert result.n_modes == 6
    assert result.unvisited_share == pytest.approx(0 if switching else 5 / 6)


def test_tip_of_a_funnel_is_no_mode():
    assert compute(*known.hierarchy(30)[:2]).n_modes == 1


def test_too_many_mirror_images_are_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("root", 0, 4, shape=13) ** 2, 1, observed=np.full(13, 25.0))
    with pytest.raises(pb.BridgeError, match="mirror-image modes"):
        compute(known.trace_of(root=np.random.default_rng(0).normal(5, 0.1, (*SHAPE, 13))), model)


def test_too_many_modes_are_refused():
    with pm.Model() as model:
        pm.Potential("y", 50 * pm.math.cos(pm.Normal("x", 0.1, 20, shape=6)).sum())
    with pytest.raises(pb.BridgeError, match="too many modes"):
        compute(known.trace_of(x=np.random.default_rng(0).normal(0, 50**-0.5, (*SHAPE, 6))), model)
