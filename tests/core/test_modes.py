import numpy as np
import pymc as pm
import pytest
from scipy import sparse, special, stats

import pymc_bridge as pb
from pymc_bridge.core.density import Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.modes.symmetry import find_symmetry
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


def test_more_modes_than_a_mixture_can_hold_are_unreliable():
    with pm.Model() as model:
        pm.Potential("y", 50 * pm.math.cos(pm.Normal("x", np.linspace(0.1, 0.6, 6), 20)).sum())
    with pytest.warns(pb.BridgeWarning, match="Too many modes"):
        result = compute(known.trace_of(x=np.random.default_rng(0).normal(0, 50**-0.5, (*SHAPE, 6))), model)
    assert not result.reliable


def test_dozens_of_modes_from_draws_of_one():
    """The prior is so much wider than the period that it averages the likelihood over one."""
    with pm.Model() as model:
        pm.Potential("y", 50 * pm.math.cos(pm.Normal("x", 0.1, 40)))
    with pytest.warns(pb.BridgeWarning, match=r"Unvisited modes: 9\d%"):
        result = compute(known.trace_of(x=np.random.default_rng(0).normal(0, 50**-0.5, SHAPE)), model)
    assert_right(result, np.log(special.i0(50)))


@pytest.mark.filterwarnings("ignore:Unvisited modes", "ignore:Poor draws")
def test_ring_from_draws_of_one_arc():
    with pm.Model() as model:
        pm.Normal("y", (pm.Normal("x", 0, 2, shape=2) ** 2).sum(), 0.5, observed=9.0)
    rng = np.random.default_rng(0)
    radius, angle = np.sqrt(rng.normal(9 - 0.25 / 8, 0.5, SHAPE)), rng.uniform(0, 1, SHAPE)
    idata = known.trace_of(x=np.dstack([radius * np.cos(angle), radius * np.sin(angle)]))
    assert_right(compute(idata, model), stats.exponnorm.logpdf(9, 8 / 0.5, scale=0.5))


def test_second_mode_beside_a_funnel_is_kept():
    """The graph offers no coordinates for a series, so every climb ends in its neck, with a NaN Laplace mass."""
    model, chains, exact, _ = squared(-3)
    with model:
        pm.GaussianRandomWalk("walk", sigma=pm.HalfNormal("sd"), init_dist=pm.Normal.dist(), steps=10)
    rng = np.random.default_rng(0)
    sd, steps = np.abs(rng.normal(size=SHAPE)), rng.normal(size=(*SHAPE, 11))
    steps[..., 1:] *= sd[..., None]
    idata = known.trace_of(root=chains([1, 1, 1, 1]).posterior["root"].to_numpy(), sd=sd, walk=steps.cumsum(2))
    with pytest.warns(pb.BridgeWarning, match="Unvisited modes"):
        assert_right(compute(idata, model), exact)


@pytest.mark.parametrize("cut", [-5.12, -5.2])
def test_symmetry_that_fails_in_a_tail_is_not_used(cut):
    model, chains, _, _ = squared(0)
    grid, step = np.linspace(cut, 7, 200001, retstep=True)
    joint = stats.norm.logpdf(grid, 0, 4) + stats.norm.logpdf(SQUARES[:, None], grid**2).sum(0)
    with pytest.warns(pb.BridgeWarning, match="Unvisited modes"):
        result = pb.restrict(chains([1, 1, 1, 1]), model, lambda p: p["root"] > cut, random_seed=1)
    assert_right(result, special.logsumexp(joint) + np.log(step) - stats.norm.logsf(cut, 0, 4))


def test_textbook_estimator_covers_an_unvisited_mode():
    model, chains, exact, _ = squared(1.5)
    with pytest.warns(pb.BridgeWarning, match="Unvisited modes"):
        assert_right(compute(chains([1, 1, 1, 1]), model, method="warp3", target_mcse=0.2), exact, 0.2)


def test_wall_between_mirror_images_does_not_cut_a_long_mode():
    """The mode lies aslant of the line to its image, and its tip passes the middle of that line."""
    rng, mode = np.random.default_rng(0), stats.multivariate_normal([1, 0], 0.25 + 0.001 * np.eye(2))
    density = Density(lambda x, _: (np.logaddexp(mode.logpdf(x), mode.logpdf(-x)), x), False)
    draws = Draws.of_chains(mode.rvs((1, 4000), rng).reshape(1, -1, 2), density)
    symmetry = find_symmetry(draws, density, [-sparse.eye_array(2, format="csr")])
    assert symmetry.inside(draws.x).all()
