"""Answers from one fit, beside ArviZ's Savage-Dickey ratio and beside refits. Run: python -m benchmarks.questions"""

import time
from itertools import compress, product

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

import pymc_bridge as pb
from benchmarks.quiet import silence_samplers

SAMPLER = {"chains": 4, "cores": 2, "progressbar": False}
N_TRACES, N_TIMED_FITS = 4, 4
UNIT = bmb.Prior("Normal", mu=0, sigma=1)


def point_nulls() -> pd.DataFrame:
    """A regression with an unknown noise, and nulls at several distances from its slope's posterior mean."""
    rng, grid = np.random.default_rng(0), np.linspace(0.3, 4, 2000)
    x = rng.normal(size=40)
    y = rng.normal(0.5 * x)

    def exact(slope: float | None) -> float:
        shared = 1 + (np.outer(x, x) if slope is None else 0 * np.eye(40))
        values, vectors = np.linalg.eigh(shared)
        rotated = (y - (slope or 0) * x) @ vectors
        joint = stats.norm.pdf(rotated, 0, np.sqrt(values.clip(0) + grid[:, None] ** 2)).prod(1)
        return np.log(np.trapezoid(joint * stats.halfnorm.pdf(grid, scale=2), grid))

    with pm.Model() as model:
        pm.Normal("y", pm.Normal("level") + pm.Normal("slope") * x, pm.HalfNormal("sigma", 2), observed=y)
    rows = []
    for seed in range(N_TRACES):
        idata = pm.sample(model=model, nuts_sampler="nutpie", random_seed=seed, **SAMPLER)
        idata["prior"] = pm.sample_prior_predictive(4000, model, random_seed=seed)["prior"]
        slope = idata.posterior["slope"]
        nulls = {distance: round(float(slope.mean() - distance * slope.std()), 3) for distance in range(7)}
        table = pb.hypothesis(idata, model, [f"slope = {null}" for null in nulls.values()], random_seed=seed)
        for (distance, null), ours in zip(nulls.items(), table["log_bf"], strict=True):
            theirs = az.bayes_factor(idata, var_names="slope", ref_vals=null)["slope"]
            theirs = theirs["BF01"] if isinstance(theirs, dict) else theirs.sel(bf_type="BF01")
            rows.append([distance, *np.array([ours, np.log(float(theirs))]) - exact(null) + exact(None)])
    errors = pd.DataFrame(rows, columns=["standard deviations out", "ours", "ArviZ"])
    return errors.groupby("standard deviations out").agg(lambda own: np.sqrt((own**2).mean()))


def submodels(n_predictors: int) -> dict[str, float]:
    """Every submodel of a regression. The exact values integrate the noise on a grid."""
    rng, names, grid = np.random.default_rng(n_predictors), list("abcdefghij"[:n_predictors]), np.linspace(0.4, 4, 1500)
    x = rng.normal(size=(80, n_predictors)) + 0.5 * rng.normal(size=(80, 1))
    data = pd.DataFrame(x, columns=names).assign(y=rng.normal(x[:, :3] @ [0.8, -0.4, 0.2]))
    priors = {"Intercept": UNIT, "common": UNIT, "sigma": bmb.Prior("HalfNormal", sigma=2)}

    def fit(seed: int) -> tuple[object, bmb.Model]:
        model = bmb.Model("y ~ " + " + ".join(names), data, priors=priors)
        return model.fit(inference_method="nutpie", random_seed=seed, **SAMPLER), model

    def exact(kept: tuple[bool, ...]) -> float:
        design = (x - x.mean(0))[:, list(kept)]
        values, vectors = np.linalg.eigh(1 + design @ design.T)
        joint = stats.norm.pdf(data.y @ vectors, 0, np.sqrt(values.clip(0) + grid[:, None] ** 2)).prod(1)
        return np.log(np.trapezoid(joint * stats.halfnorm.pdf(grid, scale=2), grid))

    pb.compare_terms(*fit(0), models="drop_one")  # fills the compilation caches
    start = time.perf_counter()
    fits = [fit(seed) for seed in range(N_TIMED_FITS)]
    middle = time.perf_counter()
    table = pb.compare_terms(*fits[0], random_seed=1, progressbar=False)
    each, each_fit = (time.perf_counter() - middle) / len(table), (middle - start) / N_TIMED_FITS
    truth = {
        " + ".join(compress(names, kept)) or "1": exact(kept) for kept in product([False, True], repeat=len(names))
    }
    errors = table["log_marginal"] - pd.Series(truth)[table.index]
    return {
        "submodels": len(table),
        "RMSE": np.sqrt((errors**2).mean()),
        "worst error": errors.abs().max(),
        "within 2 mcse": (errors.abs() < 2 * table["mcse"]).mean(),
        "seconds each": each,
        "over a fit": each / each_fit,
    }


if __name__ == "__main__":
    silence_samplers()
    print(point_nulls().to_string(), pd.DataFrame(map(submodels, (6, 10))).to_string(index=False), sep="\n\n")
