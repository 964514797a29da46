"""A sweep over the width of a prior, on two Dask workers. The tightest priors are sampled again there."""

import numpy as np
from distributed import Client
from stream_models import fit, mayfly_counts

import pymc_bridge as pb

if __name__ == "__main__":
    sediment, constant = fit(mayfly_counts(True)), fit(mayfly_counts(False))
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        curve = pb.prior_sensitivity(
            *sediment,
            var_names="slope",
            scales=np.geomspace(1 / 16, 32, 10),
            null=constant,
            random_seed=1,
            executor=client.get_executor(),
        )
    print(curve.to_dataframe().to_string())
