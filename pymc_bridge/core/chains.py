"""Chains of our own, whose draws are right whatever the user's sampler missed.

They alternate HMC with jumps that the proposal suggests. The jumps reach necks and other modes,
and HMC reaches what the proposal does not.

The first fold of them is held out of every fit. A chain that a proposal was fitted to soon jumps out of a tail and
seldom returns, whereas one that is held out can only come nearer to the posterior.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from pymc_bridge.core.density import Array, Density
from pymc_bridge.core.draws import Draws
from pymc_bridge.core.numerics.hmc import HMCState, Kernel, metropolis
from pymc_bridge.core.proposals.fits import MAX_CURVED, fit_long_tailed, scored_points
from pymc_bridge.core.proposals.proposal import Proposal

N_FOLDS = 2
MAX_INTEGRATION_STEPS = 8
WARMUP_SHARE = 0.25
MIN_WARMUP, MIN_KEPT = 4, 8
MAX_JUMPS = 4  # after each HMC step
JUMP_ACCEPTANCE_RATE = 0.25
# Of the jumps in a hierarchy, and the range of their log lengths relative to the globals' spread.
WALK_SHARE, LOG_STRIDES = 0.5, (-1.5, 0.3)
MAX_ELEMENTS = 2**23  # of the draws that are kept


@dataclass
class Chains:
    density: Density
    state: HMCState
    kernel: Kernel
    angle: float = 1.0  # by which a jump turns the locals' inputs towards new ones

    @classmethod
    def start(cls, draws: Draws, n_chains: int, density: Density) -> "Chains":
        state = HMCState.at(draws.x[np.linspace(0, len(draws) - 1, n_chains).astype(int)], density)
        return cls(density, state, Kernel(draws.widths, draws.size**-0.25 / 2, MAX_INTEGRATION_STEPS))

    def held_out(self) -> "Chains":
        n_chains = len(self.state.position) // N_FOLDS
        return replace(self, state=HMCState(*(part[:n_chains] for part in self.state)))

    def sample(self, guide: Draws, proposal: Proposal, jump_cost: int, budget: int, rng: np.random.Generator) -> Draws:
        """Spend about `budget` evaluations: at most half on jumps, if HMC has a gradient. `guide` gives the metric."""
        guide = guide.outside_fold(0, N_FOLDS, len(guide))
        self.kernel = self.kernel.with_metric_of(scored_points(guide.thinned(max(1000, 5 * guide.size))))
        # A flow that was fitted to draws without their tails would never lead the chains there.
        is_small_flow = not len(proposal.globals) and guide.size <= MAX_CURVED
        proposals = cycle([proposal, fit_long_tailed(guide.thinned(2000))] if is_small_flow else [proposal])
        per_chain = budget / len(self.state.position)
        self._advance(proposals, jump_cost, WARMUP_SHARE * per_chain, MIN_WARMUP, True, rng)
        states = self._advance(proposals, jump_cost, (1 - WARMUP_SHARE) * per_chain, MIN_KEPT, False, rng)
        x, log_density, gradient = (
            np.stack(part, 1).reshape(-1, *part[0].shape[1:]) for part in zip(*states, strict=True)
        )
        chain = np.repeat(np.arange(len(self.state.position)), len(states))
        return Draws(
            x, log_density, np.nan_to_num(gradient, posinf=0, neginf=0) if self.density.has_gradient else None, chain
        )

    def _advance(
        self,
        proposals: Iterator[Proposal],
        jump_cost: int,
        budget: float,
        min_steps: int,
        adapt: bool,
        rng: np.random.Generator,
    ) -> list[HMCState]:
        states: list[HMCState] = []
        on_steps = on_jumps = n_steps = 0
        stride, n_seen = 1, 0
        while on_steps + on_jumps < budget or n_steps < min_steps:
            self.state, info = self.kernel.step(self.state, self.density, rng)
            on_steps, n_steps = on_steps + self.kernel.n_integration_steps(self.density), n_steps + 1
            self.kernel = self.kernel.with_step_size_for(info, self.density) if adapt else self.kernel
            visited = [self.state]
            # Finding the present inputs costs as much as a jump, less the evaluation of the density.
            allowance = on_steps * (1 if self.density.has_gradient else MAX_JUMPS) - on_jumps
            if (n_jumps := min((allowance - jump_cost + 1) // jump_cost, MAX_JUMPS)) > 0:
                visited += self._jump(next(proposals), n_jumps, adapt, rng)
                on_jumps += (n_jumps + 1) * jump_cost - 1
            for state in visited:
                states += [state] * (n_seen % stride == 0)
                n_seen += 1
            if len(states) * self.state.position.size > MAX_ELEMENTS and len(states) > 2 * MIN_KEPT:
                states, stride = states[::2], 2 * stride
        return states

    def _jump(self, proposal: Proposal, n_jumps: int, adapt: bool, rng: np.random.Generator) -> list[HMCState]:
        """New globals, and a Crank-Nicolson step in the locals' inputs (Cotter et al. 2013)."""
        n_chains, states = len(self.state.position), []
        inputs, log_proposal = proposal.local_inputs(self.state.position)
        for _ in range(n_jumps):
            angles = np.minimum(self.angle * np.exp(rng.uniform(-1, 1, (n_chains, 1))), np.pi / 2)
            z = rng.standard_normal((n_chains, proposal.n_inputs))
            new_inputs = z[:, proposal.marginal.n_inputs :]
            new_inputs[:] = np.cos(angles) * inputs + np.sin(angles) * new_inputs
            theta, log_marginal, log_factor = self._new_globals(proposal, z[:, : proposal.marginal.n_inputs], rng)
            x, new_log_proposal = proposal.completed(theta, log_marginal, new_inputs)
            proposed = HMCState.at(x, self.density)
            log_ratio = (proposed.log_density - new_log_proposal) - (self.state.log_density - log_proposal) + log_factor
            self.state, info = metropolis(self.state, proposed, np.where(log_ratio < np.inf, log_ratio, np.nan), rng)
            inputs = np.where(info.is_accepted[:, None], new_inputs, inputs)
            log_proposal = np.where(info.is_accepted, new_log_proposal, log_proposal)
            if adapt:
                self.angle = min(self.angle * np.exp(2 * (info.acceptance_rate - JUMP_ACCEPTANCE_RATE)), 5.0)
            states.append(self.state)
        return states

    def _new_globals(
        self, proposal: Proposal, z: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array | float]:
        """The globals, their log density under the proposal, and the log factor on the acceptance ratio.

        Some are a step of a random walk, which enters necks that neither the proposal nor HMC does.
        """
        theta, log_marginal = proposal.marginal.sample(z)
        if not 0 < len(proposal.globals) < proposal.size or rng.random() > WALK_SHARE:
            return theta, log_marginal, 0.0
        present = self.state.position[:, proposal.globals]
        strides = np.exp(rng.uniform(*LOG_STRIDES, (len(z), 1))) / np.sqrt(theta.shape[1])
        theta = present + strides * (theta - np.roll(theta, 1, axis=0))
        log_marginal = proposal.marginal.log_density(theta)
        return theta, log_marginal, log_marginal - proposal.marginal.log_density(present)
