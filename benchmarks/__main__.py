"""Measure pymc_bridge and its peers on models with exact log marginal likelihoods, and print Markdown tables."""

import argparse
import sys
import tempfile
from dataclasses import fields
from pathlib import Path

from benchmarks.harness import Plan, benchmark_model
from benchmarks.models import SETS, load_builders
from benchmarks.models.case import Builder
from benchmarks.quiet import silence_samplers
from benchmarks.records import read_records
from benchmarks.sampling import SAMPLERS
from benchmarks.tables import render


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if options.tables:
        print(render(read_records(options.tables)))
        return
    if options.runs < 1:
        parser.error("--runs must be at least 1")

    builders = _select_models(parser, options)
    silence_samplers()
    with tempfile.TemporaryDirectory() as folder:
        options.output = options.output or Path(folder, "records.csv")
        plan = Plan(**{field.name: getattr(options, field.name) for field in fields(Plan)})
        for name, build in builders.items():
            benchmark_model(name, build, plan)
        print(render(read_records([plan.output])))


def _select_models(parser: argparse.ArgumentParser, options: argparse.Namespace) -> dict[str, Builder]:
    default_sets = [] if options.suite else ["simulated"]
    builders = load_builders(options.sets or default_sets, options.suite)
    names = options.models or list(builders)
    if unknown := [name for name in names if name not in builders]:
        parser.error(f"not in the chosen sets: {', '.join(unknown)}. Choose from {', '.join(builders)}")
    return {name: builders[name] for name in names}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)

    add = parser.add_argument_group("what to measure").add_argument
    add("--sets", nargs="+", choices=SETS, help="default: simulated, or none when --suite is given")
    add("--suite", type=Path, metavar="PATH", help="a models.py that defines CASES and EXACT, or its folder")
    add("--models", nargs="+", metavar="NAME", help="only these models of the chosen sets")
    add("--samplers", nargs="+", choices=SAMPLERS, default=["default"], help="default: nutpie, 4 x 1,000 draws")
    add("--rscript", metavar="PATH", help="an Rscript that has bridgesampling; R is skipped without it")

    counts = parser.add_argument_group("how much", "Each --*-runs option takes the first N of the runs; 0 skips it.")
    for flag, default, meaning in [
        ("--runs", 20, "independent traces of each model"),
        ("--r-runs", 8, "runs of R's two methods"),
        ("--smc-runs", 1, "runs of pm.sample_smc"),
        ("--cold-runs", 1, "runs in a new process with empty compilation caches"),
        ("--memory-runs", 1, "runs that are repeated to trace memory"),
        ("--r-max-parameters", 500, "skip R on larger models"),
        ("--smc-max-parameters", 150, "skip SMC on larger models"),
    ]:
        counts.add_argument(flag, type=int, default=default, metavar="N", help=f"{meaning} (default: {default})")
    counts.add_argument(
        "--warp3-runs", type=int, default=sys.maxsize, metavar="N", help='runs of method="warp3" (default: all)'
    )

    add = parser.add_argument_group("files").add_argument
    add("--output", type=Path, metavar="CSV", help="append each record here; the tables then cover the whole file")
    add("--cache", type=Path, metavar="DIR", help="keep traces here, by name: empty it after changing a model")
    add("--tables", type=Path, nargs="+", metavar="CSV", help="measure nothing; print the tables for these records")
    return parser


if __name__ == "__main__":
    main()
