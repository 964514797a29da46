import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import pymc_bridge as pb
from pymc_bridge.pipeline.executors import run_all
from tests import known


@pytest.fixture(scope="module")
def dask():
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        yield client.get_executor()


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(2) as pool:
        yield pool


@pytest.fixture
def processes():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(params=["dask", "threads"])
def executor(request):
    return known.Watched(request.getfixturevalue(request.param))


def test_density_batches(regression, executor):
    xr.testing.assert_identical(known.compute(*regression[:2], executor=executor), known.compute(*regression[:2]))
    assert executor.did_the_work()


def test_models(executor):
    def table(executor):
        pairs = {sd: known.normal_mean(prior_sd=sd)[:2] for sd in (1.0, 2.0)} | {0: known.point_null()[:2]}
        return pb.compare(pairs, random_seed=1, executor=executor)

    pd.testing.assert_frame_equal(table(executor), table(None), check_exact=True)
    assert executor.did_the_work()


def test_priors(executor):
    curve = partial(pb.prior_sensitivity, *known.normal_mean()[:2], var_names="mu", scales=[0.01, 0.8], random_seed=1)
    remote = curve(executor=executor)
    xr.testing.assert_identical(remote, curve())
    assert list(remote.refitted) == [True, False]
    assert executor.did_the_work()


def die_once(marker, answer):
    if not marker.exists():
        marker.touch()
        os._exit(1)
    return answer


@pytest.mark.parametrize("kind", ["dask", "processes"])
def test_killed_worker_loses_nothing(kind, request, tmp_path):
    jobs = [partial(die_once, tmp_path / "died", answer) for answer in range(3)]
    assert list(run_all(jobs, request.getfixturevalue(kind))) == [0, 1, 2]
    assert (tmp_path / "died").exists()


def test_closed_client_and_a_number_as_executor():
    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        closed = client.get_executor()
    idata, model, exact = known.regression()
    for executor in (closed, client):
        known.assert_right(known.compute(idata, model, executor=executor), exact)
        assert list(run_all([lambda: 1], executor)) == [1]
    with pytest.raises(pb.BridgeError, match="`executor` must have a submit method, and is 4"):
        pb.compare({"a": (idata, model), "b": (idata, model)}, executor=4)
