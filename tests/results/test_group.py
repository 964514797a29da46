import json
from pathlib import Path

import arviz as az
import numpy as np
import pytest
import xarray as xr

import pymc_bridge as pb
from pymc_bridge._compat import get_group, set_group
from pymc_bridge.messages import Code
from pymc_bridge.results.group import FORMAT_VERSION, messages_of, read
from tests import known
from tests.known import compute


def test_group_is_small_for_a_large_model():
    result = compute(*known.hierarchy(500)[:2])
    assert result.nbytes + len(str(result.attrs)) < 4000


@pytest.mark.parametrize("kind", ["netcdf", "zarr"])
def test_group_survives_a_file(regression, kind, tmp_path):
    idata, path = pb.compute_log_marginal(*regression[:2], random_seed=1), str(tmp_path / "trace")
    tree = idata if isinstance(idata, xr.DataTree) else idata.to_datatree()
    if kind == "netcdf":
        idata.to_netcdf(path)
        loaded = az.from_netcdf(path)
    else:
        tree.to_zarr(path)
        loaded = xr.open_datatree(path, engine="zarr")
    xr.testing.assert_identical(get_group(loaded, "log_marginal").load(), get_group(idata, "log_marginal"))
    assert pb.summary(loaded) == pb.summary(idata)
    assert compute(loaded, regression.model).log_marginal_likelihood == idata.log_marginal.log_marginal_likelihood


def test_arviz_still_works_on_the_trace(regression):
    idata = pb.compute_log_marginal(*regression[:2], random_seed=1)
    assert len(az.summary(idata)) == 4
    assert az.extract(idata, num_samples=7).sizes["sample"] == 7
    assert pb.summary(idata.sel(draw=slice(100, None, 3), chain=[0, 2])) == pb.summary(idata)


def test_result_notices_replaced_draws(regression):
    idata = pb.compute_log_marginal(*regression[:2], random_seed=1)
    set_group(idata, "posterior", get_group(known.regression(seed=1).idata, "posterior"))
    with pytest.raises(pb.BridgeError, match="draws were replaced"):
        pb.summary(idata)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_result_opens_whole(version):
    stored = az.from_netcdf(Path(__file__).parents[1] / "stored" / f"format_{version}.nc")
    original, opened = get_group(stored, "log_marginal"), read(stored)
    assert original.attrs["format_version"] == version
    xr.testing.assert_equal(opened[list(original)], original)
    assert all(opened.attrs[name] == value for name, value in original.attrs.items() if name != "format_version")
    known.assert_right(stored.log_marginal, known.beta_binomial().exact)
    assert "reliable" in pb.summary(stored)
    assert len(pb.plot_diagnostics(stored)) == 3
    assert pb.compare({"stored": stored, "new": known.beta_binomial()[:2]}).log_bf.abs().max() < 1e-3


def test_later_format_is_refused():
    with pytest.raises(pb.BridgeError, match="Upgrade"):
        pb.summary(known.made_up(0).assign_attrs(format_version=np.int64(99)))


def test_messages_of_format_1_gain_their_codes():
    sentence = "Target missed: the error is 0.02, above target_mcse=0.01. About 12,000 more draws would meet it."
    old = known.made_up(0).assign_attrs(format_version=1, messages=json.dumps([sentence]))
    del old.attrs["message_records"]
    (message,) = messages_of(read(old))
    assert (message.code, str(message)) == (Code.target_missed, sentence)
    assert pb.compare({"old": old, "new": known.made_up(-1)}).warning["old"] == "target missed"
