"""The sets of models, by name."""

import importlib.util
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.models import (
    counts,
    funnels,
    grouped,
    hard_held_out,
    held_out,
    multimodal,
    regression,
    ridges,
    smooth,
    unusual,
)
from benchmarks.models.case import Builder, Case


def _by_name(*builders: Builder) -> dict[str, Builder]:
    return {build.__name__: build for build in builders}


SETS: dict[str, dict[str, Builder]] = {
    "simulated": _by_name(
        grouped.centred_effects,
        grouped.non_centred_effects,
        grouped.correlated_slopes,
        grouped.nested_groups,
        grouped.crossed_groups,
        grouped.poisson_effects,
        smooth.latent_autoregression,
        smooth.latent_gaussian_process,
        smooth.penalised_spline,
        regression.horseshoe,
        regression.banana,
        regression.dense_regression,
    ),
    "held-out": _by_name(
        held_out.logistic_growth,
        held_out.binomial_effects,
        held_out.robust_regression,
        held_out.growth_curves,
        held_out.gamma_poisson,
    ),
    "hard": _by_name(
        funnels.crossed_logistic,
        funnels.reinforcement_learning,
        counts.poisson_random_walk,
        counts.disease_map,
        funnels.laplace_effects,
        multimodal.unequal_mixture,
        multimodal.frequency_search,
        funnels.beta_binomial,
    ),
    "unusual": _by_name(
        ridges.measurement_error,
        ridges.production_frontier,
        ridges.clustered_survival,
        ridges.sensor_positions,
        ridges.dose_response,
        unusual.zero_inflated_rates,
        unusual.shared_composition,
        unusual.two_decays,
        unusual.small_network,
        unusual.extreme_values,
    ),
    "hard-held-out": _by_name(
        hard_held_out.hidden_autoregression,
        hard_held_out.repeat_purchases,
        hard_held_out.two_regimes,
        hard_held_out.detection_limit,
        hard_held_out.unequal_variances,
    ),
    "scaling": {f"hierarchy_{size}": partial(grouped.hierarchy, size - 3) for size in (1_000, 10_000)},
}


def load_builders(sets: Sequence[str], suite: Path | None) -> dict[str, Builder]:
    builders = {name: build for set_name in sets for name, build in SETS[set_name].items()}
    return builders | _import_suite(suite) if suite else builders


def _import_suite(path: Path) -> dict[str, Builder]:
    """Read `CASES` and `EXACT` from a Python file, or from the models.py in a folder.

    An entry of `EXACT` is a value, or a value and its standard error.
    """
    sys.dont_write_bytecode = True  # the suite's folder is not ours to write in
    sys.path.append(str(path if path.is_dir() else path.parent))  # its files may import each other
    spec = importlib.util.spec_from_file_location("suite_models", path / "models.py" if path.is_dir() else path)
    suite = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(suite)

    def build(name: str) -> Case:
        return Case(suite.CASES[name](), lambda: np.ravel(suite.EXACT[name])[0], np.ravel(suite.EXACT[name])[1:].sum())

    return {name: partial(build, name) for name in suite.CASES}
