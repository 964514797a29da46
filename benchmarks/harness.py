"""Run every estimator on a model, and record each result as it arrives."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.cold import measure_cold
from benchmarks.estimators import measure_bridge, measure_r, measure_smc, peak_megabytes
from benchmarks.models.case import Builder
from benchmarks.records import OURS, OURS_COLD, R_METHODS, SMC, WARP3, Measurement, Run, append_record
from benchmarks.sampling import Trace, TraceSource


@dataclass(frozen=True)
class Plan:
    """The command line's options; its help describes them."""

    samplers: list[str]
    runs: int
    warp3_runs: int
    r_runs: int
    smc_runs: int
    cold_runs: int
    memory_runs: int
    r_max_parameters: int
    smc_max_parameters: int
    rscript: str | None
    suite: Path | None
    cache: Path | None
    output: Path


def benchmark_model(name: str, build: Builder, plan: Plan) -> None:
    case = build()
    exact, n_parameters = case.exact(), case.n_parameters
    if plan.rscript is None or n_parameters > plan.r_max_parameters:
        plan = replace(plan, r_runs=0)
    if n_parameters > plan.smc_max_parameters:
        plan = replace(plan, smc_runs=0)

    for sampler in plan.samplers:
        traces = TraceSource(build, plan.cache)
        for index in range(plan.runs):
            run = Run(name, sampler, index)
            for estimator, measurement in _measure_run(run, build, traces.get(run), plan):
                append_record(plan.output, run, estimator, measurement, n_parameters, exact, case.exact_error)
                outcome = measurement.refusal or f"error {measurement.estimate - exact:+.5f}"
                print(f"{name} ({sampler}) run {index}, {estimator}: {outcome}", file=sys.stderr)


def _measure_run(run: Run, build: Builder, trace: Trace, plan: Plan) -> Iterator[tuple[str, Measurement]]:
    """Every call gets a new model, so that none gains from what an earlier one left on it."""
    seed = run.seed(OURS)
    if run.index == 0:
        measure_bridge(build().model, trace, seed)  # fills the compilation cache
    ours = measure_bridge(build().model, trace, seed)
    if run.index < plan.memory_runs:
        ours = replace(ours, peak_mb=peak_megabytes(build().model, trace, seed))
    yield OURS, ours

    if run.index < plan.warp3_runs:
        yield WARP3, measure_bridge(build().model, trace, run.seed(WARP3), method="warp3")
    if run.index < plan.r_runs:
        for estimator, method in R_METHODS.items():
            yield estimator, measure_r(build().model, trace, run.seed(estimator), method, plan.rscript)
    if run.index < plan.cold_runs:
        yield OURS_COLD, measure_cold(run, plan.suite)
    if run.index < plan.smc_runs and run.sampler == "default":  # SMC uses no trace, so once is enough
        yield SMC, measure_smc(build().model, run.seed(SMC))
