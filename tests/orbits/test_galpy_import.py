"""What importing galpy does can be seen only once in a process, so each test starts its own."""

import json
import os
import subprocess
import sys

import matplotlib
import pytest

from nmf_core.orbits import compute_orbits
from tests.orbits.reference import STAR

# Python runs sitecustomize in child processes too. galpy swallows errors, hence the record.
NO_SOCKETS = """
import pathlib, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        pathlib.Path(__file__).with_name("network-was-tried").touch()
        raise OSError("no network in this test")

sys.addaudithook(refuse)
"""
GALPYRC = """
[normalization]
ro = 9.5
vo = 260
[astropy]
astropy-units = True
astropy-coords = False
[warnings]
verbose = {verbose}
[version-check]
do-check = {check}
"""
PRINT_ORBITS = f"""
import json
from nmf_core.orbits import compute_orbits
orbits = [compute_orbits(**{STAR}, method=method) for method in ("staeckel", "integrate")]
print(json.dumps([each.iloc[0].to_dict() for each in orbits]))
"""


@pytest.fixture
def run(tmp_path):
    """Run a script offline in tmp_path/work, with tmp_path/home as HOME; return its output."""
    for folder in ("home", "work", "site"):
        (tmp_path / folder).mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(NO_SOCKETS)
    environment = os.environ | {
        "HOME": str(tmp_path / "home"),
        "PYTHONPATH": str(tmp_path / "site"),
        "MPLCONFIGDIR": matplotlib.get_cachedir(),  # galpy imports pyplot, which caches fonts
    }

    def run(script):
        result = subprocess.run(
            [sys.executable, "-c", "from sitecustomize import refuse\n" + script],
            cwd=tmp_path / "work",
            env=environment,
            capture_output=True,
            text=True,
        )
        assert (result.returncode, result.stderr) == (0, "")
        assert not (tmp_path / "site/network-was-tried").exists()
        return result.stdout

    return run


def assert_usual_orbits(output):
    for star, method in zip(json.loads(output), ("staeckel", "integrate"), strict=True):
        usual = compute_orbits(**STAR, method=method).iloc[0].to_dict()
        assert star.pop("orbit_status") == usual.pop("orbit_status") == "ok"
        assert star == pytest.approx(usual, rel=1e-7)


def test_a_fresh_home_stays_empty(run, tmp_path):
    before = """
import sys, warnings, nmf_core.orbits
assert "galpy" not in sys.modules
"""
    after = "assert 'galpy' not in warnings.showwarning.__module__"
    assert_usual_orbits(run(before + PRINT_ORBITS + after))
    assert [*(tmp_path / "home").iterdir(), *(tmp_path / "work").iterdir()] == []


def test_a_galpyrc_is_neither_obeyed_nor_rewritten(run, tmp_path):
    text = GALPYRC.format(verbose=True, check=True)
    files = [tmp_path / "home/.galpyrc", tmp_path / "work/.galpyrc"]
    for file in files:
        file.write_text(text)
    after = "from galpy.orbit import Orbit\nassert Orbit().R() == 8"
    assert_usual_orbits(run(PRINT_ORBITS + after))
    assert [file.read_text() for file in files] == [text, text]


def test_a_galpy_that_the_script_has_set_up_keeps_its_settings_to_itself(run, tmp_path):
    (tmp_path / "home/.galpyrc").write_text(GALPYRC.format(verbose=False, check=False))
    before = """
from galpy.orbit import Orbit
from galpy.potential import MWPotential2014
MWPotential2014[2].normalize(0.7)
MWPotential2014.turn_physical_on(ro=7, vo=200)
"""
    assert_usual_orbits(run(before + PRINT_ORBITS + "assert Orbit().R().to_value('kpc') == 9.5"))
