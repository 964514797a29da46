"""A hypothesis, beside the prior and the posterior of what it is about."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from pymc_bridge._compat import Trace
from pymc_bridge.analyses.fit import prepare_fit
from pymc_bridge.analyses.parsing import parse
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.priors import draw_prior, lineage, undrawable
from pymc_bridge.model.restriction import named_values
from pymc_bridge.pipeline.declarations import Declarations
from pymc_bridge.pipeline.runtime import Seed, generator
from pymc_bridge.plots.canvas import axes, literal

N_PRIOR_DRAWS, N_GRID = 4000, 400


def plot_hypothesis(
    idata: Trace,
    model: Any,
    hypothesis: str,
    *,
    potentials: Mapping[str, str] | None = None,
    improper: Iterable[str] = (),
    random_seed: Seed = 0,
    ax: Axes | None = None,
) -> Axes:
    """The prior and the posterior of a parameter or a contrast, with the value or the region under test.

    The curves are density estimates, and only illustrate. `hypothesis` gives the Bayes factor.

    Parameters
    ----------
    idata, model, potentials, improper, random_seed
        As in `hypothesis`.
    hypothesis : str
        About one number, such as ``"slope = 0"``, ``"abs(slope) < 0.1"`` or ``"a > b"``.
    ax : Axes, optional

    Examples
    --------
    >>> pb.plot_hypothesis(idata, model, "abs(slope) < 0.1")
    """
    problem = prepare_fit(idata, model, Declarations(potentials, improper))
    snapshot, sample, parsed = problem.snapshot, problem.sample, parse(hypothesis, problem)
    # The prior of what cannot be drawn is left at a draw of the posterior, and must then not matter.
    unknown = undrawable(list(sample.layout.shapes), snapshot)
    prior = draw_prior(
        snapshot,
        sample.layout,
        N_PRIOR_DRAWS,
        generator(random_seed),
        {rv: sample.constrained[rv][0] for rv in unknown},
    )
    x = np.vstack([sample.rows, prior[np.isfinite(prior).all(1)]])
    named = named_values(snapshot, sample.layout, x, problem.bambi)
    values = np.asarray(parsed.quantity[1](named)).ravel() if parsed.quantity else np.zeros(0)
    if parsed.quantity is None or values.size != len(x):
        raise BridgeError(f"{hypothesis!r} is about several numbers. Plot one element or one contrast at a time.")
    curves = {"posterior": values[: len(sample.rows)], "prior": values[len(sample.rows) :]}
    read = lineage([snapshot.model[name] for name in named], snapshot)
    if len(curves["prior"]) < N_PRIOR_DRAWS / 20 or problem.audit.prior_potentials or set(read) & set(unknown):
        del curves["prior"]
    marks, ax = [pin.value for pin in parsed.constraint.pins], axes(ax)
    if restriction := parsed.constraint.restriction:
        order = np.argsort(values)
        holds = (restriction.margins_for(sample.layout)(x[order]) > 0).all(1)
        marks += values[order][np.flatnonzero(np.diff(holds))].tolist()
        shade: dict[str, Any] = {"color": "C3", "alpha": 0.15, "lw": 0, "transform": ax.get_xaxis_transform()}
        ax.fill_between(values[order], 0, 1, where=holds, label=literal(hypothesis), **shade)
    else:
        ax.axvline(marks[0], color="C3", label=literal(hypothesis))
    ends = np.r_[
        np.quantile(curves["posterior"], [0.001, 0.999]), np.quantile(curves.get("prior", values), [0.2, 0.8]), marks
    ]
    grid = np.linspace(ends.min() - 0.15 * np.ptp(ends), ends.max() + 0.15 * np.ptp(ends), N_GRID)
    for (name, draws), line in zip(curves.items(), ("-", "--"), strict=False):
        ax.plot(grid, _density(draws, grid), line, color="C0" if name == "posterior" else "0.4", label=name)
    ax.set(xlabel=literal(parsed.quantity[0]), ylabel="density", xlim=grid[[0, -1]], ylim=(0, None))
    ax.legend(frameon=False)
    return ax


def _density(draws: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The bandwidth is from the quartiles, since a prior may have no variance. Draws of one sign are mirrored at 0."""
    kernel = stats.gaussian_kde(draws, 0.8 * stats.iqr(draws) / draws.std() * len(draws) ** -0.2)
    return kernel(grid) if draws.min() < 0 else np.where(grid < 0, 0, kernel(grid) + kernel(-grid))
