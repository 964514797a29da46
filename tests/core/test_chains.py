import numpy as np
import pytest
from scipy import stats

from pymc_bridge.core.chains import Chains
from pymc_bridge.core.density import Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.proposals.maps.affine import gaussian
from pymc_bridge.core.proposals.proposal import Proposal


@pytest.mark.parametrize("has_gradient", [True, False])
def test_chains_reach_the_target_from_a_poor_start_and_a_poor_proposal(has_gradient):
    rng = np.random.default_rng(0)
    density = Density(lambda x, _: ((2 * x - np.exp(x)).sum(1), 2 - np.exp(x)), has_gradient)
    start = Draws.of_chains(rng.normal(1, 0.3, (1, 1000, 2)), density)
    proposal = Proposal.of_flow(gaussian(np.ones(2), np.eye(2)), 2, mirror=False)
    last = Chains.start(start, 2000, density).sample(start, proposal, 1, 400_000, rng).thinned_within_chains(1)
    assert len(last) == 2000
    assert stats.kstest(last.x.ravel(), stats.loggamma(2).cdf).pvalue > 1e-3
    np.testing.assert_allclose(last.log_density, density.value(last.x))
