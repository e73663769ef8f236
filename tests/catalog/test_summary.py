"""What precompute prints about the files that it read."""

import re

import numpy as np

from decoded_app.cli import main


def test_flag_bits_matches_and_missing_orbits_are_spelt_out(giants, save, tmp_path, capsys):
    rng = np.random.default_rng(0)
    values = {f"{x}_h": rng.normal(0, 0.1, 20) for x in ("mg", "si", "fe", "ni")}
    catalog = save(giants(20, ASPCAPFLAG=0, **values))
    ages = save("sdss_id,age\n1,4.5\n2,6\n", "ages.csv")
    options = ["--join", str(ages), "--channels", "2", "-o", str(tmp_path / "store")]
    assert main(["precompute", str(catalog), *options]) == 0
    printed = capsys.readouterr().out
    assert "ASPCAPFLAG bit 23" in printed
    assert "2 of 20 stars gain age" in printed
    assert re.search(r"Without an orbit: no [a-z ]+ \(20\)", printed)
