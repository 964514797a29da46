import os
import subprocess
import sys

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_bridge as pb
from pymc_bridge._compat import get_group, new_trace
from pymc_bridge.model.compiled import RowFunction
from pymc_bridge.model.density import CompiledDensity
from pymc_bridge.pipeline import progress
from tests import known
from tests.known import compute, with_posterior


def test_adds_the_group_inside_a_with_block(regression):
    with regression.model:
        returned = pm.compute_log_marginal(regression.idata, random_seed=1)
    assert returned is regression.idata
    assert pm.stats.compute_log_marginal is pb.compute_log_marginal
    known.assert_right(returned.log_marginal, regression.exact)


def test_seed_fixes_the_result_and_the_trace_is_left_alone(regression):
    first, again, other = (compute(*regression[:2], random_seed=seed) for seed in (1, 1, 2))
    xr.testing.assert_identical(first, again)
    assert first.log_marginal_likelihood != other.log_marginal_likelihood
    assert "log_marginal" not in regression.idata


def test_interrupt_keeps_the_earlier_result(regression, monkeypatch):
    idata = pb.compute_log_marginal(*regression[:2], random_seed=1)
    before = get_group(idata, "log_marginal").copy(deep=True)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(CompiledDensity, "__call__", interrupt)
    with pytest.raises(KeyboardInterrupt):
        pb.compute_log_marginal(idata, regression.model)
    xr.testing.assert_identical(get_group(idata, "log_marginal"), before)


@pytest.mark.parametrize("progressbar", [True, False])
def test_progress_bar(regression, progressbar, monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("rich._console", None)
    compute(*regression[:2], progressbar=progressbar)
    assert ("Evaluations" in capsys.readouterr().out) == progressbar


def test_missed_target_says_what_would_meet_it():
    idata, model, _ = known.hierarchy()
    with pytest.warns(pb.BridgeWarning, match=r"Target missed.*max_evaluations="):
        result = compute(idata, model, target_mcse=1e-7, max_evaluations=50_000)
    assert result.reliable


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d.drop_vars("beta"), "lacks 'beta'"),
        (lambda d: d.isel(term=[0, 1]), "'beta' has shape"),
        (lambda d: d.assign(beta=d.beta.where(d.draw != 3)), "'beta' are NaN"),
        (lambda d: d.isel(draw=slice(3)), "Too few draws"),
        (lambda d: d.assign(variance=0 * d.variance + 1), "No chain moved in 'variance'"),
        (lambda d: d.assign(variance=-d.variance), "'variance' lie on or beyond a bound"),
        (lambda d: d.mean("draw"), "no 'chain' and 'draw'"),
    ],
)
def test_bad_posterior_is_refused_before_compiling(regression, change, cause, monkeypatch):
    monkeypatch.delattr(RowFunction, "_compile")
    idata = with_posterior(regression.idata, change)
    with pytest.raises(pb.BridgeError, match=cause):
        pb.compute_log_marginal(idata, regression.model)
    assert "log_marginal" not in idata


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda idata, model: compute(model, idata), "swapped"),
        (lambda idata, model: compute(idata, None), "No model"),
        (lambda idata, model: compute(None, model), "no posterior group"),
        (lambda idata, model: compute(new_trace({}), model), "no posterior group"),
        (lambda idata, model: compute({"beta": [1.0]}, model), "is a dict"),
        (lambda idata, model: compute(idata, model, method="harmonic_mean"), "method must be"),
        (lambda idata, model: compute(idata, model, target_mcse=0), "target_mcse"),
        (lambda idata, model: compute(idata, model, max_evaluations=5), "max_evaluations"),
        (lambda idata, model: compute(idata, model, random_seed=-1), "random_seed"),
        (lambda idata, model: compute(idata, model, improper=["nothing"]), "nothing"),
        (lambda idata, model: compute(idata, model, transformed={"y": "cube"}), "transformed"),
        (lambda idata, model: pb.summary(idata), "no log_marginal group"),
    ],
)
def test_bad_arguments(regression, call, cause):
    with pytest.raises(pb.BridgeError, match=cause):
        call(*regression[:2])


def test_nan_densities_are_counted_and_reported():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Potential("y", pm.math.log(mu))
    idata = known.trace_of(mu=np.random.default_rng(0).rayleigh(size=known.SHAPE))
    with pytest.warns(pb.BridgeWarning, match="NaN densities"):
        result = compute(idata, model)
    known.assert_right(result, -np.log(2 * np.pi) / 2)
    assert f"{int(result.n_nan):,}, counted as zero" in pb.summary(result)


def test_import_needs_no_writable_cache():
    """Numba finds no place for a cache when its only locator is that for notebook cells."""
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    assert subprocess.run([sys.executable, "-c", "import pymc_bridge"], env=environment).returncode == 0
