"""Which of three predictors matter? Eight regressions, an inclusion table, a figure and a report."""

from itertools import compress, product

import bambi as bmb
import numpy as np
import pandas as pd

import pymc_bridge as pb

rng = np.random.default_rng(1)
predictors = ["depth", "flow", "shade"]
data = pd.DataFrame(rng.normal(size=(60, 3)), columns=predictors)
data["growth"] = 0.6 * data.depth + 0.3 * data.flow + rng.normal(size=60)
unit = bmb.Prior("Normal", mu=0, sigma=1)
priors = {"Intercept": unit, "common": unit, "sigma": bmb.Prior("HalfNormal", sigma=2)}

fits = {}
for chosen in product([False, True], repeat=3):
    terms = " + ".join(compress(predictors, chosen)) or "1"
    model = bmb.Model(f"growth ~ {terms}", data, priors=priors)
    fits[terms] = model.fit(chains=4, cores=1, random_seed=1, progressbar=False), model

table = pb.compare(fits, random_seed=1)
curve = pb.prior_sensitivity(*fits["depth + flow"], var_names="flow", null=fits["depth"], random_seed=1)
pb.plot_sensitivity(curve).figure.savefig("flow_sensitivity.png")
print(pb.report(table, inclusion=pb.inclusion(table), sensitivity=curve))
