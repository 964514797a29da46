"""Normalising constants that PyMC omits or gets wrong, and those of ordered priors.

Each is found by comparing the installed density with the exact one, so that a release which
corrects a constant changes nothing here.
"""

from math import prod

import numpy as np
import pymc as pm
from pytensor.graph import Variable
from scipy import sparse, special, stats

from pymc_bridge.errors import BridgeError
from pymc_bridge.model.families import NORMALISED, family, parameters
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Array, Snapshot
from pymc_bridge.model.transforms import added_steps

NO_DIFFERENCE = 1e-5
PATH = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])


@compiler_lock()
def missing_constants(snapshot: Snapshot) -> dict[Variable, float]:
    """What must be added to the log density of each variable that needs it."""
    finders = {"LKJCholeskyCov": _lkj, "CAR": _car, "ICAR": _icar}
    constants = {}
    for rv in snapshot.model.basic_RVs:
        if family(rv) in finders:
            shape = snapshot.shapes[rv] if rv in snapshot.shapes else snapshot.observations[rv].shape
            constant = prod(shape[:-1]) * finders[family(rv)](rv, snapshot)
            if abs(constant) > NO_DIFFERENCE:
                constants[rv] = float(constant)
    return constants


@compiler_lock()
def ordering_constant(rv: Variable, snapshot: Snapshot) -> float | None:
    """log K! for each ordered vector of K exchangeable elements; None for any other cut."""
    steps = added_steps(rv, snapshot.model)
    if [step.name for step in steps] != ["ordered"] or getattr(steps[0], "positive", False):
        return None
    if (
        rv.owner.op.ndim_supp != 0
        or family(rv) not in NORMALISED
        or any(map(snapshot.has_own_randomness, parameters(rv)))
    ):
        return None
    if not all(p.ndim == 0 or p.type.shape[-1] == 1 for p in parameters(rv)):
        return None
    *batch, length = snapshot.shapes[rv]
    return float(prod(batch) * special.gammaln(length + 1))


def _fixed(rv: Variable, snapshot: Snapshot, **graphs: Variable) -> list[Array]:
    for name, graph in graphs.items():
        if snapshot.free_parents([graph]):
            raise BridgeError(
                f"PyMC's density of {rv.name!r} leaves out a term that depends on its {name}, so the model is "
                f"not what it says. Fix {name} at a constant (for a scale, multiply the variable by it instead)."
            )
    return snapshot.evaluate(list(graphs.values()))


def _lkj(rv: Variable, snapshot: Snapshot) -> float:
    _, n_graph, eta_graph, _ = rv.owner.inputs
    n = int(_fixed(rv, snapshot, n=n_graph)[0])

    def gap(eta: float) -> float:
        """At the identity matrix, where the Jacobian is 1. The constant is that of Lewandowski et al. (2009)."""
        k = np.arange(1, n)
        parts = special.gammaln(eta + (n - 1) / 2) - special.gammaln(eta + (n - 1 - k) / 2) - k / 2 * np.log(np.pi)
        dist = pm.LKJCholeskyCov.dist(n=n, eta=eta, sd_dist=pm.Exponential.dist(1.0), compute_corr=False)
        return float(parts.sum() - n - snapshot.evaluate([pm.logp(dist, np.eye(n)[np.tril_indices(n)])])[0])

    if snapshot.free_parents([eta_graph]) and abs(gap(2.5)) < NO_DIFFERENCE:
        return 0.0
    return gap(float(_fixed(rv, snapshot, eta=eta_graph)[0]))


def _adjacency(rv: Variable, graph: Variable, snapshot: Snapshot) -> Array:
    (w,) = _fixed(rv, snapshot, W=graph)
    return np.asarray(sparse.csr_array(w).toarray() if sparse.issparse(w) else w).reshape(w.shape[-2:])


def _still_missing(rv: Variable, snapshot: Snapshot, dist: Variable, precision: Array, expected: float) -> bool:
    """Whether the installed density of a small case lacks what it is known to have lacked."""
    point = np.array([0.3, -0.1, -0.2])
    exact = stats.multivariate_normal(cov=np.linalg.inv(precision)).logpdf(point)
    gap = exact - snapshot.evaluate([pm.logp(dist, point)])[0].sum()
    if min(abs(gap), abs(gap - expected)) > NO_DIFFERENCE:
        raise BridgeError(f"This PyMC's {family(rv)} density ({rv.name!r}) has an unknown constant. Use pm.MvNormal.")
    return bool(abs(gap) > NO_DIFFERENCE)


def _car(rv: Variable, snapshot: Snapshot) -> float:
    def constant(w: Array) -> float:
        return float(np.log(w.sum(0) / (2 * np.pi)).sum() / 2)

    dist = pm.CAR.dist(mu=np.zeros(3), W=PATH, alpha=0.5, tau=2.0)
    if not _still_missing(rv, snapshot, dist, 2 * (np.diag(PATH.sum(0)) - PATH / 2), constant(PATH)):
        return 0.0
    if rv.ndim > 1:  # PyMC then sums the determinant's terms over the batch in every row
        raise BridgeError(f"PyMC's CAR density is not that of a batch. Give each row of {rv.name!r} its own variable.")
    return constant(_adjacency(rv, parameters(rv)[1], snapshot))


def _icar(rv: Variable, snapshot: Snapshot) -> float:
    def precision(w: Array, sigma: float, zero_sum_stdev: float) -> Array:
        return (np.diag(w.sum(0)) - w) / sigma**2 + (zero_sum_stdev * len(w)) ** -2.0

    def constant(w: Array, sigma: float) -> float:
        return float(np.linalg.slogdet(precision(w, sigma, 1.0))[1] - (len(w) - 1) * np.log(2 * np.pi)) / 2 + np.log(
            len(w)
        )

    dist = pm.ICAR.dist(W=PATH, sigma=2.0, zero_sum_stdev=0.5)
    if not _still_missing(rv, snapshot, dist, precision(PATH, 2.0, 0.5), constant(PATH, 2.0)):
        return 0.0
    w_graph, sigma_graph, _ = parameters(rv)
    w = _adjacency(rv, w_graph, snapshot)
    if sparse.csgraph.connected_components(w)[0] > 1:
        raise BridgeError(f"The graph of {rv.name!r} has islands, so its ICAR prior is improper. Give each its own.")
    return constant(w, _fixed(rv, snapshot, sigma=sigma_graph)[0].item())
