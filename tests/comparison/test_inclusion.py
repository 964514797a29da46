import numpy as np
import pytest

import pymc_bridge as pb
from tests import known
from tests.known import made_up

MASSES = {"": 1, "a": 4, "b": 2, "a b": 6, "a b b:a": 3}


@pytest.mark.parametrize(
    ("matched", "expected"),
    [
        (False, {"a": 13 / 3 / 1.5, "b": 11 / 5 / 1.5, "b:a": 3 / 13 * 4}),
        (True, {"a": 10 / 3, "b": 8 / 5, "b:a": 3 / 6}),
    ],
)
def test_inclusion(matched, expected):
    results = {name: made_up(np.log(mass)) for name, mass in MASSES.items()}
    table = pb.inclusion(results, {name: name.split() for name in MASSES}, matched=matched)
    assert table.bf.to_dict() == pytest.approx(expected)
    assert table.probability["a"] == pytest.approx(10 / 13 if matched else 13 / 16)
    if matched:
        assert table.log_bf_mcse["b:a"] == pytest.approx(0.01 * 2**0.5)


def test_inclusion_needs_terms():
    with pytest.raises(pb.BridgeError, match="Pass terms="):
        pb.inclusion({"a": made_up(0), "b": made_up(1)})


def test_inclusion_warns_of_an_unreliable_model():
    with pytest.warns(pb.BridgeWarning, match="Poor overlap"):
        table = pb.compare({"a": known.unreliable(), "b": made_up(1)})
    assert table.warning["a"] == "unreliable: poor overlap"
    with pytest.warns(pb.BridgeWarning, match=r"Unreliable models.*\['a'\]"):
        assert pb.inclusion(table, {"a": ["x"], "b": []}).evidence["x"] == table.evidence["a"] == ""
