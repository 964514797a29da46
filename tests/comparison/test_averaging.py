import numpy as np
import pytest
import xarray as xr

import pymc_bridge as pb
from pymc_bridge._compat import new_trace
from tests.known import made_up


def test_predictions_are_matched_by_name():
    def predicting(value, n=3):
        draws = xr.Dataset({"y": (("chain", "draw", "row"), np.full((4, 1000, n), value))})
        return new_trace({"posterior_predictive": draws})

    table = pb.compare({"low": made_up(0), "high": made_up(np.log(4))})
    mixed = pb.average_predictions({"low": predicting(0.0), "high": predicting(1.0)}, table, random_seed=1)
    y = mixed.posterior_predictive["y"]
    assert y.shape == (1, 4000, 3)
    assert float(y.mean()) == pytest.approx(0.8, abs=4 * np.sqrt(0.16 / 4000))
    assert ((y == 1) == (y.model == "high")).all()
    with pytest.raises(pb.BridgeError, match="do not line up"):
        pb.average_predictions({"low": predicting(0.0), "high": predicting(1.0, 4)}, table)
