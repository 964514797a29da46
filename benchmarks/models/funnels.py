"""Simulated hierarchies whose scales are weakly identified and whose local parameters are far from Gaussian."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy.special import betaln, expit, log_expit, logsumexp

from benchmarks.exact import latent_gaussian
from benchmarks.exact.densities import half_normal_prior, log_choose, normal, normal_laplace, uniform_prior
from benchmarks.exact.grids import NormalPopulation, refine
from benchmarks.models.case import Case
from benchmarks.models.grouped import unbalanced_groups


def crossed_logistic() -> Case:
    """Each of 24 subjects answers 12 items, in a condition that alternates. The effects are non-centred."""
    rng = np.random.default_rng(21)
    n_subjects, n_items = 24, 12
    subject, item = np.divmod(np.arange(n_subjects * n_items), n_items)
    condition = (subject + item) % 2 - 0.5
    truth = 1 + 0.5 * condition + rng.normal(0, 0.8, n_subjects)[subject] + rng.normal(0, 0.5, n_items)[item]
    y = rng.binomial(1, expit(truth))

    with pm.Model() as model:
        subject_effect = pm.HalfNormal("subject_sd", 1) * pm.Normal("subject_z", shape=n_subjects)
        item_effect = pm.HalfNormal("item_sd", 1) * pm.Normal("item_z", shape=n_items)
        fixed = pm.Normal("intercept", 0, 1.5) + pm.Normal("slope", 0, 1) * condition
        pm.Bernoulli("y", logit_p=fixed + subject_effect[subject] + item_effect[item], observed=y)

    design = np.column_stack([np.ones(len(y)), condition, np.eye(n_subjects)[subject], np.eye(n_items)[item]])

    def root(subject_sd: float, item_sd: float) -> np.ndarray:
        return design * np.repeat([1.5, 1, subject_sd, item_sd], [1, 1, n_subjects, n_items])

    def log_likelihood(log_odds: np.ndarray) -> np.ndarray:
        return -np.log1p(np.exp((1 - 2 * y) * log_odds))  # several times faster than log_expit

    exact = partial(
        latent_gaussian.log_marginal_likelihood, root, log_likelihood, prior_sd=1, step=0.125, n_points=2**16
    )
    return Case(model, exact)


def reinforcement_learning() -> Case:
    """Twelve subjects play a two-armed bandit by the delta rule. Learning rate and inverse temperature trade off."""
    n_subjects = 12
    choice, reward = _play_bandit(np.random.default_rng(22), n_subjects, n_trials=40)
    chosen = np.eye(2)[choice]

    def learn(
        arm: pt.TensorVariable, payoff: pt.TensorVariable, value: pt.TensorVariable, rate: pt.TensorVariable
    ) -> pt.TensorVariable:
        return value + rate[:, None] * arm * (payoff[:, None] - value)

    with pm.Model() as model:
        rate_effect = pm.HalfNormal("rate_sd", 0.75) * pm.Normal("rate_z", shape=n_subjects)
        beta_effect = pm.HalfNormal("beta_sd", 0.5) * pm.Normal("beta_z", shape=n_subjects)
        rate = pm.math.sigmoid(pm.Normal("rate_mu", -1, 1) + rate_effect)
        beta = pm.math.exp(pm.Normal("beta_mu", 1, 0.75) + beta_effect)
        initial = pt.full((n_subjects, 2), 0.5, dtype="float64")
        history = [pt.as_tensor(chosen[:-1]), pt.as_tensor(reward[:-1])]
        learnt = pytensor.scan(learn, sequences=history, outputs_info=initial, non_sequences=rate, return_updates=False)
        value = pt.concatenate([initial[None], learnt])
        pm.Bernoulli("choice", logit_p=beta * (value[..., 1] - value[..., 0]), observed=choice)

    def log_sum(step: float) -> float:
        rates, betas = NormalPopulation(step, -1, 1, 0.75), NormalPopulation(step, 1, 0.75, 0.5)
        total = np.add.outer(rates.log_weights, betas.log_weights)
        for choices, rewards in zip(choice.T, reward.T, strict=True):
            likelihood = np.exp(_bandit_log_likelihood(choices, rewards, expit(rates.traits), np.exp(betas.traits)))
            total += np.log(rates.masses @ (likelihood + 1e-100) @ betas.masses.T)
        return logsumexp(total)

    return Case(model, partial(refine, log_sum, step=0.125))


def _play_bandit(rng: np.random.Generator, n_subjects: int, n_trials: int) -> tuple[np.ndarray, np.ndarray]:
    """Choices and rewards with shape (trial, subject). The better arm changes halfway."""
    rate, beta = expit(rng.normal(-1, 0.6, n_subjects)), rng.lognormal(1.2, 0.4, n_subjects)
    subjects, value = np.arange(n_subjects), np.full((n_subjects, 2), 0.5)
    choice, reward = np.zeros((n_trials, n_subjects), int), np.zeros((n_trials, n_subjects))
    for trial in range(n_trials):
        choice[trial] = arm = rng.binomial(1, expit(beta * (value[:, 1] - value[:, 0])))
        reward[trial] = rng.binomial(1, np.where(arm == (trial < n_trials // 2), 0.75, 0.25))
        value[subjects, arm] += rate * (reward[trial] - value[subjects, arm])
    return choice, reward


def _bandit_log_likelihood(choices: np.ndarray, rewards: np.ndarray, rate: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """One subject's log likelihood, with shape (rate, beta)."""
    value, total = np.full((2, len(rate)), 0.5), np.zeros((len(rate), len(beta)))
    for arm, reward in zip(choices, rewards, strict=True):
        total += log_expit(np.outer(value[arm] - value[1 - arm], beta))
        value[arm] += rate * (reward - value[arm])
    return total


def laplace_effects() -> Case:
    """Centred effects with a kink at their mean, and a scale that the data do not keep from zero."""
    rng = np.random.default_rng(25)
    n_groups = 30
    group = unbalanced_groups(rng, n_groups, 4)
    y = rng.normal(rng.laplace(0.5, 0.25, n_groups)[group], 1)

    with pm.Model() as model:
        effect = pm.Laplace("effect", pm.Normal("mu", 0, 2), pm.HalfNormal("scale", 1), shape=n_groups)
        pm.Normal("y", effect[group], pm.HalfNormal("sigma", 2), observed=y)

    sizes = np.bincount(group)
    means = np.bincount(group, y) / sizes

    def collapsed(mu: float, log_scale: float, log_sigma: float) -> float:
        sigma = np.exp(log_sigma)
        standard_error = sigma / np.sqrt(sizes)
        within = normal(y, means[group], sigma).sum() - normal(0, 0, standard_error).sum()
        between = normal_laplace(means - mu, standard_error, np.exp(log_scale)).sum()
        return normal(mu, 0, 2) + half_normal_prior(log_scale, 1) + half_normal_prior(log_sigma, 2) + within + between

    return Case.by_quadrature(model, collapsed, start=[0.5, -1.5, 0])


def beta_binomial() -> Case:
    """Centred rates of a rare event at 40 sites. They barely differ, so the concentration has no clear upper limit."""
    rng = np.random.default_rng(28)
    trials = rng.integers(10, 60, 40)
    y = rng.binomial(trials, rng.beta(6, 54, len(trials)))

    with pm.Model() as model:
        mean, concentration = pm.Uniform("mean", 0, 1), pm.LogNormal("concentration", 4, 1.5)
        rate = pm.Beta("rate", mean * concentration, (1 - mean) * concentration, shape=len(y))
        pm.Binomial("y", trials, rate, observed=y)

    log_combinations = log_choose(trials, y).sum()

    def collapsed(logit_mean: float, log_concentration: float) -> float:
        alpha, beta = np.exp(log_concentration) * expit([logit_mean, -logit_mean])
        likelihood = log_combinations + np.sum(betaln(alpha + y, beta + trials - y) - betaln(alpha, beta))
        return uniform_prior(logit_mean) + normal(log_concentration, 4, 1.5) + likelihood

    return Case.by_quadrature(model, collapsed, start=[-2, 4])
