"""Tables as users have them."""

import io

import numpy as np
import pandas as pd
import pytest

import pymc_bridge as pb
from tests.known import made_up

MASSES, TERMS = {"1": 1, "a": 4, "b": 2, "a + b": 6}, {"1": [], "a": ["a"], "b": ["b"], "a + b": ["a", "b"]}


@pytest.fixture
def table():
    return pb.compare({name: made_up(np.log(mass)) for name, mass in MASSES.items()}, prior=[4, 3, 2, 1], reference="1")


def through_csv(table, **options):
    return pd.read_csv(io.StringIO(table.to_csv()), **options)


def test_renamed_and_sorted(table):
    changed = table.rename(index={"a": "b", "b": "a", "1": "null"}).sort_index()
    terms = {"null": [], "b": ["a"], "a": ["b"], "a + b": ["a", "b"]}
    pd.testing.assert_frame_equal(pb.inclusion(changed, terms), pb.inclusion(table, TERMS))
    text = pb.report(changed)
    assert "unreliable" not in text
    assert "against the reference, null." in text
    assert "0.3 for b" in text


def test_slice_without_its_reference(table):
    part = table.loc[["a", "a + b"]]
    assert pb.inclusion(part, TERMS).bf.to_dict() == pytest.approx({"b": 1.5})
    assert "against the reference, 1." in pb.report(part)
    assert pb.plot_compare(part).get_xlabel() == "Bayes factor against 1"


@pytest.mark.parametrize("options", [{}, {"index_col": 0}])
def test_csv_file(table, options):
    loaded, terms = through_csv(table, **options), pb.inclusion(table, TERMS)
    pd.testing.assert_frame_equal(pb.inclusion(loaded), terms)
    with pytest.warns(pb.BridgeWarning, match="Details lost"):
        text = pb.report(loaded, inclusion=through_csv(terms, **options))
    assert all(line in text for line in pb.report(table).splitlines() if line.startswith("|"))
    assert len(pb.plot_compare(loaded).containers[0][0].get_xdata()) == 4
    np.testing.assert_allclose(
        pb.plot_inclusion(through_csv(terms, **options)).containers[0][0].get_xdata().astype(float), terms.log_bf
    )


def test_what_is_lost_is_named(table):
    with pytest.raises(pb.BridgeError, match=r"lacks the columns \['mcse'\]"):
        pb.report(table.drop(columns="mcse"))
    with pytest.raises(pb.BridgeError, match="lost its prior model probabilities"):
        pb.inclusion(through_csv(pb.compare({"1": made_up(0), "a": made_up(900)})))


def test_huge_bayes_factor_is_shown_and_names_stay_text():
    table = pb.compare({"<b>": made_up(20_000), "null": made_up(0)}, reference="null")
    assert "7.76e8685" in table._repr_html_()
    assert "<b>" not in table._repr_html_()
    assert "inf" not in repr(table[["log_bf", "bf"]])
