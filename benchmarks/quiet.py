"""Keep hundreds of runs from burying the progress lines."""

import logging
import warnings

import pymc_bridge as pb


def silence_samplers() -> None:
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore", pb.BridgeWarning)  # the verdict is recorded instead
