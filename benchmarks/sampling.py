"""Posterior draws, with the time they took."""

import pickle
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pymc as pm

from benchmarks.models.case import Builder
from benchmarks.records import Run

CORES = 2
SAMPLERS = {
    "default": {"chains": 4, "draws": 1000},
    "short": {"chains": 4, "draws": 100},
    "one-chain": {"chains": 1, "draws": 1000},
    "metropolis": {"chains": 4, "draws": 1000},
}


@dataclass(frozen=True)
class Trace:
    idata: Any  # InferenceData on PyMC 5, DataTree on PyMC 6
    seconds: float
    cpu_seconds: float


def sample(model: pm.Model, run: Run, **overrides: int) -> Trace:
    start, cpu_start = time.perf_counter(), time.process_time()
    with model:
        kernel = {"step": pm.Metropolis()} if run.sampler == "metropolis" else {"nuts_sampler": "nutpie"}
        settings = SAMPLERS[run.sampler] | kernel | overrides
        idata = pm.sample(cores=CORES, random_seed=run.seed("sampling"), progressbar=False, **settings)
    return Trace(idata, time.perf_counter() - start, time.process_time() - cpu_start)


class TraceSource:
    """Traces of one model, timed with cached compilation and kept in `folder` if there is one."""

    def __init__(self, build: Builder, folder: Path | None) -> None:
        self.build = build
        self.folder = folder
        self.compiled = False

    def get(self, run: Run) -> Trace:
        if self.folder is None:
            return self._sample(run)
        path = self.folder / f"{run.model}-{run.sampler}-{run.index}-pymc{pm.__version__}.pickle"
        if path.exists():
            return pickle.loads(path.read_bytes())
        trace = self._sample(run)
        self.folder.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")  # an interrupted write must not pass for a trace
        unfinished.write_bytes(pickle.dumps(trace))
        unfinished.replace(path)
        return trace

    def _sample(self, run: Run) -> Trace:
        if not self.compiled:
            sample(self.build().model, run, tune=20, draws=10)
            self.compiled = True
        return sample(self.build().model, run)
