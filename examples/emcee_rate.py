"""`bridge_sampling` on emcee's draws of a Poisson rate, which is bounded below by zero."""

import emcee
import numpy as np
from scipy import special, stats

import pymc_bridge as pb

COUNTS = np.array([0, 2, 1, 0, 3, 1])


def log_posterior(theta):
    """Poisson counts and an Exponential(1) prior, with every constant."""
    rate = theta[0]
    if rate <= 0:
        return -np.inf
    return (COUNTS * np.log(rate) - rate - special.gammaln(COUNTS + 1)).sum() - rate


sampler = emcee.EnsembleSampler(8, 1, log_posterior)
start = emcee.State(stats.expon.rvs(size=(8, 1), random_state=1), random_state=np.random.MT19937(1).state)
sampler.run_mcmc(start, 1500)
draws = sampler.get_chain(discard=500).swapaxes(0, 1)  # emcee puts the draw first, and the walker second

result = pb.bridge_sampling(draws, log_posterior, lower=0, random_seed=1)
total = COUNTS.sum() + 1
exact = special.gammaln(total) - total * np.log(len(COUNTS) + 1) - special.gammaln(COUNTS + 1).sum()
print(f"estimate {result.log_marginal:.6f} +- {result.re_sd:.6f}, exact {exact:.6f}")
