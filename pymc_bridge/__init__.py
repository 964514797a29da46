from .compute import compute_log_marginal
from .errors import BridgeError, BridgeWarning
