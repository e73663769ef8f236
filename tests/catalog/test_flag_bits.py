"""Which bits of the flags count, and what each of them costs."""

import numpy as np
import pytest

from nmf_core.errors import InputError


@pytest.fixture
def dr19(giants):
    table = giants(20, spectrum_pk=np.arange(20), result_flags=0, flag_bad=False)
    table.loc[:3, "si_h_flags"] = [1, 1, 1 | 1 << 10, 1]
    table.loc[3:5, "ni_h_flags"] = [1, 1 << 10, 1 << 8]
    table.loc[0, "snr"] = 10  # lost before the flags are looked at
    table.loc[6:7, "result_flags"] = [1 << 62 | 1 << 5, 1 << 6]
    return table


def lost(sample):
    return sorted(set(range(20)) - {int(id_) - 1 for id_ in sample.stars["sdss_id"]})


def test_losses_are_counted_by_bit(dr19, configured):
    sample = configured(dr19)
    assert lost(sample) == [0, 1, 2, 3, 4, 5]
    (note,) = [note.cause for note in sample.remarks if "By bit" in note.cause]
    assert note == (
        "Rows lost to the elements' flags: 5. By bit: "
        "bit 0 (upper limit, 1% threshold) 3, alone 2, most often in Si; "
        "bit 8 (at the grid's edge) 1, alone 1, most often in Ni; "
        "bit 10 (unreliable at this Teff) 2, alone 1, most often in Si."
    )


def test_the_papers_version_is_named_with_their_cuts_only(dr19, giants, configured):
    assert "The papers used Astra 0.5.0" in str(configured(dr19).notes)
    assert "Astra" not in str(configured(dr19, 'cuts = "none"').notes + configured(giants()).notes)


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ("flag_bits = [5, 6, 7, 8, 9, 10, 11]", [0, 2, 4, 5]),
        ("flag_bits = []", [0]),
        ("flag_bits = [8]\n[columns]\nsi_h_flags = { bits = [10] }", [0, 2, 5]),
        (
            "flag_bits = []\ncut_bad_stars = true\n"
            '[columns]\nflag_bad = { column = "result_flags", bits = [5] }',
            [0, 6],
        ),
    ],
)
def test_settings_choose_the_bits(dr19, configured, settings, rows):
    sample = configured(dr19, settings)
    assert lost(sample) == rows
    assert "bit 0" not in str(sample.notes)


def test_a_blank_flag_voids_its_value_whichever_bits_count(dr19, configured):
    dr19["mg_h_flags"] = [0] * 19 + [None]
    assert lost(configured(dr19, "flag_bits = [3]")) == [0, 19]


@pytest.mark.parametrize("settings", ["flag_bits = [64]", "[columns]\nmg_h = { bits = [1] }"])
def test_impossible_bits_are_refused(dr19, configured, settings):
    with pytest.raises(InputError, match="bits"):
        configured(dr19, settings)
