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


def test_restricted_and_pooled_results_are_not_pooled_with_their_own_draws():
    fits = [known.normal_mean(seed=seed)[:2] for seed in range(2)]
    first, again, other = (pb.restrict(*fits[i // 2], lambda p: p["mu"] > 0, random_seed=i) for i in range(3))
    for repeats in ([first, again], [pb.pool([first, other]), again]):
        with pytest.raises(pb.BridgeError, match="share draws"):
            pb.pool(repeats)
