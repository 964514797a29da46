"""Each estimator, timed, behind one kind of result."""

import time
import tracemalloc

import numpy as np
import pymc as pm
from pymc.sampling.parallel import ParallelSamplingError
from scipy.special import logsumexp

import pymc_bridge as pb
from benchmarks import r_peer
from benchmarks.records import Measurement
from benchmarks.sampling import CORES, Trace
from pymc_bridge.pipeline.problem import prepare
from pymc_bridge.pipeline.runtime import running
from pymc_bridge.pipeline.target import posterior_target

SMC_CHAINS = 4


def measure_bridge(model: pm.Model, trace: Trace, seed: int, method: str = "auto") -> Measurement:
    start, cpu_start = time.perf_counter(), time.process_time()
    try:
        result = pb.compute_log_marginal(
            trace.idata, model, method=method, random_seed=seed, progressbar=False, extend_inferencedata=False
        )
    except pb.BridgeError as error:
        return Measurement(refusal=str(error))
    return Measurement(
        seconds=time.perf_counter() - start,
        sampling_seconds=trace.seconds,
        cpu_seconds=time.process_time() - cpu_start,
        sampling_cpu_seconds=trace.cpu_seconds,
        estimate=float(result.log_marginal_likelihood),
        mcse=float(result.mcse),
        reliable=bool(result.reliable),
        n_evaluations=int(result.n_evaluations),
        proposal=result.attrs["proposal"],
    )


def peak_megabytes(model: pm.Model, trace: Trace, seed: int) -> float:
    """Python's and NumPy's allocations beyond the trace. Tracing is slow, so this is a call of its own."""
    tracemalloc.start()
    try:
        measure_bridge(model, trace, seed)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def measure_r(model: pm.Model, trace: Trace, seed: int, method: str, rscript: str) -> Measurement:
    """Not timed: most of the time goes to passing points between R and Python."""
    try:
        problem = prepare(trace.idata, model)
    except pb.BridgeError as error:
        return Measurement(refusal=str(error))
    with running() as runtime:
        density = posterior_target(problem, runtime).density
        estimate, n_evaluations = r_peer.bridge_sampler(problem.sample.x, density.value, method, seed, rscript)
    return Measurement(estimate, n_evaluations=n_evaluations)


def measure_smc(model: pm.Model, seed: int) -> Measurement:
    start = time.perf_counter()
    options = {"chains": SMC_CHAINS, "cores": CORES, "progressbar": False, "compute_convergence_checks": False}
    try:
        idata = pm.sample_smc(model=model, random_seed=seed, **options)
    except ParallelSamplingError as error:  # it needs draws from the prior
        return Measurement(refusal=str(error).splitlines()[0])
    seconds = time.perf_counter() - start
    # Chains may differ in their number of stages, and each holds nan for all but its last.
    stages = np.hstack(list(idata.sample_stats["log_marginal_likelihood"].values.ravel())).astype(float)
    by_chain = stages[~np.isnan(stages)]
    return Measurement(float(logsumexp(by_chain) - np.log(len(by_chain))), seconds=seconds)
