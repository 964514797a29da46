"""A hash of a model's log density. Equal hashes mean the same model; a rebuilt one may rarely get another."""

import hashlib
import secrets
from collections.abc import Iterator, Sequence

import cloudpickle
import numpy as np
from pytensor.graph import Constant, Variable
from pytensor.graph.op import Op
from pytensor.graph.traversal import toposort

from pymc_bridge.model.lock import compiler_lock
from pymc_bridge.model.snapshot import Snapshot


@compiler_lock()
def model_digest(snapshot: Snapshot) -> str:
    digest = hashlib.blake2b(digest_size=8)
    for token in _tokens(snapshot.freeze(list(snapshot.log_factors.values()))):
        digest.update(token)
    return digest.hexdigest()


def _tokens(graphs: Sequence[Variable]) -> Iterator[bytes]:
    numbers: dict[Variable, int] = {}
    for node in [*toposort(graphs), None]:
        for variable in graphs if node is None else node.inputs:
            if variable not in numbers:
                numbers[variable] = len(numbers)
                yield _bytes(variable.data) if isinstance(variable, Constant) else f"{variable.name}".encode()
            yield f"{numbers[variable]} {variable.type},".encode()
        if node is not None:
            numbers |= {output: len(numbers) + i for i, output in enumerate(node.outputs)}
            yield from _op_tokens(getattr(node.op, "core_op", node.op))


def _op_tokens(op: Op) -> Iterator[bytes]:
    yield str(op).encode()
    if hasattr(op, "inner_outputs"):
        yield repr(getattr(op, "info", None)).encode()
        yield from _tokens(op.inner_outputs)
    elif not type(op).__module__.startswith("pytensor.") or type(op).__name__ == "FromFunctionOp":
        yield _bytes(op)  # it may hold data of its own


def _bytes(value: object) -> bytes:
    if isinstance(value, np.ndarray | np.generic):
        return np.ascontiguousarray(value).tobytes()
    try:
        return cloudpickle.dumps(value)
    except Exception:  # what cannot be read is not known to be the same
        return secrets.token_bytes()
