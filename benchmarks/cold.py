"""A user's first call: pm.sample and then ours, in a new process that finds nothing compiled."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks.estimators import measure_bridge
from benchmarks.models import SETS, load_builders
from benchmarks.quiet import silence_samplers
from benchmarks.records import OURS_COLD, Measurement, Run
from benchmarks.sampling import sample


def measure_cold(run: Run, suite: Path | None) -> Measurement:
    request = json.dumps({"run": asdict(run), "suite": suite and str(suite)})
    with tempfile.TemporaryDirectory() as folder:
        flags = [os.environ.get("PYTENSOR_FLAGS"), f"base_compiledir={folder}", f"compiledir={folder}/pytensor"]
        caches = {"PYTENSOR_FLAGS": ",".join(filter(None, flags)), "NUMBA_CACHE_DIR": f"{folder}/numba"}
        reply = subprocess.check_output([sys.executable, "-m", __name__, request], env=os.environ | caches, text=True)
    return Measurement(**json.loads(reply.splitlines()[-1]))


def _answer(request: dict) -> Measurement:
    run = Run(**request["run"])
    builders = load_builders(list(SETS), request["suite"] and Path(request["suite"]))
    model = builders[run.model]().model
    return measure_bridge(model, sample(model, run), run.seed(OURS_COLD))


if __name__ == "__main__":
    silence_samplers()
    print(json.dumps(asdict(_answer(json.loads(sys.argv[1])))))
