import numpy as np
import pytest

import pymc_bridge as pb
from tests import known
from tests.known import compute


def test_pooled_repeats():
    fits = [known.regression(seed) for seed in range(4)]
    repeats = [compute(*fit[:2], random_seed=seed) for seed, fit in enumerate(fits)]
    pooled = pb.pool(repeats)
    known.assert_right(pooled, fits[0].exact, max(repeat.mcse for repeat in repeats))
    assert pooled.spread == pytest.approx(np.std([repeat.log_marginal_likelihood for repeat in repeats], ddof=1))
    with pytest.raises(pb.BridgeError, match="share draws"):
        pb.pool([repeats[0], repeats[0]])
    with pytest.warns(pb.BridgeWarning, match="Repeats disagree"):
        assert not pb.pool([repeats[0].assign(log_marginal_likelihood=fits[0].exact + 1), *repeats[1:]]).reliable
