"""One record for each model, run and estimator, kept in a CSV file."""

import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import nan
from pathlib import Path

import pandas as pd

OURS = "ours"
OURS_COLD = "ours, cold"
WARP3 = "warp3"
SMC = "SMC"
R_METHODS = {"R normal": "normal", "R warp3": "warp3"}


@dataclass(frozen=True)
class Run:
    model: str
    sampler: str
    index: int

    def seed(self, purpose: str) -> int:
        """Distinct for every run and purpose, so that errors are independent across models. R needs 31 bits."""
        return zlib.crc32(f"{self.model} {self.sampler} {self.index} {purpose}".encode()) >> 1


@dataclass(frozen=True)
class Measurement:
    estimate: float = nan  # stays nan when the estimator refuses or gives up
    mcse: float = nan
    reliable: bool = False
    n_evaluations: float = nan
    seconds: float = nan
    sampling_seconds: float = nan
    cpu_seconds: float = nan
    sampling_cpu_seconds: float = nan
    peak_mb: float = nan
    proposal: str = ""
    refusal: str = ""


def append_record(
    path: Path, run: Run, estimator: str, measurement: Measurement, n_parameters: int, exact: float, exact_error: float
) -> None:
    row = (
        asdict(run)
        | {"estimator": estimator, "parameters": n_parameters, "exact": exact, "exact_error": exact_error}
        | asdict(measurement)
    )
    pd.DataFrame([row]).to_csv(path, mode="a", header=not path.exists() or not path.stat().st_size, index=False)


def read_records(paths: Sequence[Path]) -> pd.DataFrame:
    """A run that was repeated counts once, with its latest figures."""
    records = pd.concat(map(pd.read_csv, paths), ignore_index=True)
    records = records.drop_duplicates(["model", "sampler", "index", "estimator"], keep="last")
    return records.assign(error=records.estimate - records.exact)
