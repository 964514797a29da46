import numpy as np
import pymc as pm
import pytest

from pymc_bridge.model.density import build_density
from pymc_bridge.model.layout import Layout
from pymc_bridge.model.snapshot import Snapshot


@pytest.fixture(scope="module")
def density():
    with pm.Model() as model:
        scale = pm.HalfNormal("scale")
        location = pm.Laplace("location", 1, scale, shape=2)
        pm.Gamma("rate", 1 / scale, 2, shape=2)
        pm.Dirichlet("shares", scale * np.ones(3))
        root = pm.LKJCholeskyCov("root", n=3, eta=2, sd_dist=pm.Exponential.dist(1.0))[0]
        pm.MvNormal("effects", location[0] * np.ones(3), chol=root, shape=(2, 3))
    start = model.initial_point()
    layout = Layout({rv: start[model.rvs_to_values[rv].name].shape for rv in model.free_RVs})
    snapshot = Snapshot(model)
    return build_density(snapshot, layout, snapshot.log_factors), layout.size


def jacobian(function, x):
    steps = 1e-6 * np.eye(x.shape[1])
    return (function(x + steps) - function(x - steps)) / 2e-6


@pytest.mark.parametrize("seed", range(10))
def test_any_choice_is_a_change_of_variables(density, seed):
    (default, size), rng = density, np.random.default_rng(seed)
    assert len(default.options) == 5
    sites = [rng.exponential(size=(2, len(columns))) if rng.random() < 0.7 else None for columns, _ in default.options]
    chosen, u = default.choosing(sites), rng.normal(0, 0.7, (1, size))
    x = chosen.to_model(u)
    np.testing.assert_allclose(chosen.from_model(x), u, atol=1e-9)
    value, gradient = chosen(u)
    assert value == pytest.approx(default(x)[0] + np.linalg.slogdet(jacobian(chosen.to_model, u))[1], abs=1e-6)
    np.testing.assert_allclose(gradient[0], jacobian(lambda points: chosen(points)[0], u), rtol=1e-5, atol=1e-5)
    assert chosen.log_factors(u).sum() == pytest.approx(value[0])


def test_non_centred_locals_do_not_depend_on_their_scale(density):
    default, size = density
    chosen = default.choosing([np.zeros((2, 2)), *[None] * 4])
    u = np.full((3, size), 0.3)
    u[:, 0] = -9, -3, 0
    slopes = chosen(u)[1][:, 2]  # of the location that no other variable reads
    np.testing.assert_allclose(slopes, slopes[0], rtol=1e-9)


def test_density_is_unknown_where_the_locals_round_to_their_mean():
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("mean"), pm.HalfNormal("scale"), shape=3)
    snapshot = Snapshot(model)
    density = build_density(snapshot, Layout(snapshot.shapes), snapshot.log_factors).choosing([np.zeros((2, 3))])
    values, _ = density(np.array([[0.5, log_scale, 1, -1, 2] for log_scale in (-3, -300.0)]))
    assert np.isfinite(values[0])
    assert np.isnan(values[1])
