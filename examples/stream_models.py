"""Models of a simulated chalk stream survey: 45 kick samples from 15 riffles, and 36 body lengths."""

from pathlib import Path

import pandas as pd
import pymc as pm

KICKS = pd.read_csv(Path(__file__).parent / "data" / "stream_kicks.csv")
LENGTHS = pd.read_csv(Path(__file__).parent / "data" / "stream_lengths.csv")["length"].to_numpy()


def mayfly_counts(follow_sediment):
    with pm.Model() as model:
        log_rate = pm.Normal("intercept", 0, 2)
        if follow_sediment:
            log_rate = log_rate + pm.Normal("slope", 0, 1) * KICKS["fines"].to_numpy()
        pm.Poisson("count", pm.math.exp(log_rate), observed=KICKS["count"].to_numpy())
    return model


def body_mass(riffles_differ):
    with pm.Model() as model:
        mean = pm.Normal("mu", 0, 5)
        if riffles_differ:
            mean = mean + pm.HalfNormal("between", 0.5) * pm.Normal("z", shape=15)[KICKS["riffle"].to_numpy()]
        pm.Normal("log_mass", mean, pm.HalfNormal("within", 1), observed=KICKS["log_mass"].to_numpy())
    return model


def body_length(two_cohorts):
    """Lengths are centred and scaled, so one cohort leaves no free parameter."""
    with pm.Model() as model:
        if two_cohorts:
            pm.NormalMixture("length", [0.5, 0.5], mu=pm.Normal("gap", 0, 3) * [-1, 1], sigma=1, observed=LENGTHS)
        else:
            pm.Normal("length", 0, 1, observed=LENGTHS)
    return model


def fit(model):
    """The trace and its model. Numba compiles these small models sooner than a C compiler does."""
    options = {"chains": 4, "cores": 1, "random_seed": 1, "progressbar": False, "compile_kwargs": {"mode": "NUMBA"}}
    return pm.sample(model=model, **options) if model.free_RVs else None, model
