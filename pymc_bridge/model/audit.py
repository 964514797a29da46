"""Reads a model's graph for whatever would make the integral of its density the wrong number."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from pymc_bridge._compat import Model
from pymc_bridge.errors import BridgeError
from pymc_bridge.model.discrete.supports import is_discrete
from pymc_bridge.model.families import IMPROPER, family, ingredients, is_elementwise, parameters
from pymc_bridge.model.layout import quoted
from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.proofs import is_proved
from pymc_bridge.model.snapshot import Snapshot
from pymc_bridge.model.transforms import added_steps, transform_names

POINT_MASSES = {"Censored", "Hurdle", "DiracDelta"}
THIN_SUPPORT = {"Dirichlet", "StickBreakingWeights", "Wishart", "ZeroSumNormal"}
ROLES = ("likelihood", "prior")


@dataclass(frozen=True)
class Audit:
    improper: Sequence[Variable]
    periodic: Sequence[Variable]
    likelihood_potentials: Sequence[Variable]
    prior_potentials: Sequence[Variable]
    unproved: Sequence[Variable]  # variables whose density may not integrate to one
    cut: Sequence[Variable]  # free variables whose transform may leave out some of the prior


@compiler_lock()
def audit(snapshot: Snapshot, potentials: Mapping[str, str] | None, improper: Iterable[str]) -> Audit:
    model = snapshot.model
    contents = {rv: ingredients(rv, model) for rv in model.basic_RVs}
    for rv in model.basic_RVs:
        _refuse_inexact_likelihood(rv, contents[rv], model)
    _refuse_broadcast_observations(snapshot)
    for rv in model.free_RVs:
        _refuse_point_masses(rv, contents[rv])
        if family(rv) in THIN_SUPPORT and model.rvs_to_transforms[rv] is None:
            raise BridgeError(
                f"{rv.name!r} has no transform, and without one its support has no volume. "
                "Keep the default transform, or for a Wishart use LKJCholeskyCov."
            )
    flat = _improper(model, contents, improper)
    roles = _roles(model, potentials or {})
    return Audit(
        improper=flat,
        periodic=[rv for rv in model.free_RVs if _is_periodic(rv, model)],
        likelihood_potentials=[p for p in model.potentials if roles[p.name] == "likelihood"],
        prior_potentials=[p for p in model.potentials if roles[p.name] == "prior"],
        unproved=[rv for rv in model.basic_RVs if rv not in flat and not is_proved(rv, model)],
        cut=[rv for rv in model.free_RVs if rv not in flat and added_steps(rv, model)],
    )


def _refuse_inexact_likelihood(rv: Variable, contents: set[str], model: Model) -> None:
    if "Simulator" in contents:
        raise BridgeError(
            f"{rv.name!r} is a Simulator, whose likelihood is a random approximation. "
            "Give it a distribution with a log density."
        )
    observed = {family(v) for v in ancestors([model.rvs_to_values[rv]])}
    if any(name.startswith("Minibatch") for name in contents | observed):
        raise BridgeError(
            f"{rv.name!r} uses Minibatch or total_size, so its density is not that of the data. "
            "Build the model on all the data without them, and sample it."
        )


def _refuse_broadcast_observations(snapshot: Snapshot) -> None:
    """PyMC's density then counts each observation many times."""
    for rv, values in snapshot.observations.items():
        if 1 not in values.shape or not is_elementwise(rv):
            continue
        shape = np.broadcast_shapes(values.shape, *map(snapshot.shape_of, parameters(rv)))
        if shape != values.shape:
            raise BridgeError(
                f"The observations of {rv.name!r} have shape {values.shape}, which its parameters broadcast to "
                f"{shape}, so each is counted many times. Give them one shape, as with .ravel(), and sample again."
            )


def _refuse_point_masses(rv: Variable, contents: set[str]) -> None:
    if contents & POINT_MASSES and not is_discrete(rv):
        raise point_mass_error(rv)


def point_mass_error(rv: Variable) -> BridgeError:
    return BridgeError(
        f"The prior of {rv.name!r} has a point mass, which the sampler cannot visit. "
        "Use pm.Truncated for a bound, and a model of its own for the point."
    )


def _is_periodic(rv: Variable, model: Model) -> bool:
    names = transform_names(rv, model)
    if "circular" in names and len(names) > 1:
        raise BridgeError(f"{rv.name!r} chains a circular transform with another. Use one or the other.")
    return "circular" in names


def _improper(model: Model, contents: Mapping[Variable, set[str]], declared: Iterable[str]) -> list[Variable]:
    names = set(declared)
    if unknown := names - {rv.name for rv in model.basic_RVs}:
        raise BridgeError(f"`improper` names {sorted(unknown)}, which the model lacks. Name its random variables.")
    flat = [rv for rv in model.basic_RVs if contents[rv] & IMPROPER]
    if undeclared := [rv for rv in flat if rv.name not in names]:
        raise BridgeError(
            f"{quoted(undeclared)} has an improper (Flat or HalfFlat) prior, so the marginal likelihood is "
            "undefined. Use a proper prior or, if every model to be compared shares this one, pass "
            f"improper={[rv.name for rv in flat]}."
        )
    # A density that the user wrote may be improper too, and only the user knows.
    return [rv for rv in model.basic_RVs if rv in flat or (rv.name in names and not is_proved(rv, model))]


def _roles(model: Model, declared: Mapping[str, str]) -> Mapping[str, str]:
    names = [potential.name for potential in model.potentials]
    if not isinstance(declared, Mapping) or any(n not in names or role not in ROLES for n, role in declared.items()):
        raise BridgeError(
            f"`potentials` must map the model's potentials {names} to 'likelihood' or 'prior', not {declared!r}."
        )
    unlabelled = [potential for potential in model.potentials if potential.name not in declared]
    if len(unlabelled) == 1 and not model.observed_RVs and "likelihood" not in declared.values():
        return {**declared, unlabelled[0].name: "likelihood"}
    if unlabelled:
        raise BridgeError(
            f"The Potential {quoted(unlabelled)} may be likelihood or prior, and the answer depends on which. "
            f"Pass potentials={{{unlabelled[0].name!r}: 'likelihood'}}, or 'prior' to have it normalised."
        )
    return declared
