"""Can the riffles be pooled? The exact log marginal likelihoods are -40.300591 and -39.103872."""

import pymc as pm
from stream_models import body_mass, fit

import pymc_bridge as pb

traces = {}
for name, riffles_differ in [("riffle", True), ("pooled", False)]:
    idata, model = fit(body_mass(riffles_differ))
    traces[name] = pm.compute_log_marginal(idata, model, random_seed=1)

print(pb.summary(traces["riffle"]), end="\n\n")
print(pb.compare(traces, reference="riffle").to_string())
