"""The kernel cache changes no result, and does not outlive what Numba froze into a kernel."""

import os
import subprocess
import sys

import pytest

_SOURCES = {
    "__init__.py": "",
    "inner.py": (
        "from nmf_core.compiled import kernel\n"
        "from sample.constants import STEP\n"
        "@kernel\n"
        "def step(x):\n"
        "    return x + STEP\n"
    ),
    "outer.py": (
        "from nmf_core.compiled import kernel\n"
        "from sample import constants\n"
        "from sample.inner import step\n"
        "@kernel\n"
        "def scaled(x):\n"
        "    return step(x) * constants.SCALE\n"
    ),
}
_PROGRAM = (
    "from sample.outer import scaled; print(scaled(1), sum(scaled.stats.cache_hits.values()))"
)


@pytest.fixture
def run_with(tmp_path):
    package = tmp_path / "sample"
    package.mkdir()
    for name, source in _SOURCES.items():
        (package / name).write_text(source)

    def run(constants):
        (package / "constants.py").write_text(constants)
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "-c", _PROGRAM]
        output = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        return tuple(map(int, output.split()))

    return run


def test_a_kernel_is_cached_until_a_constant_in_another_file_changes(run_with):
    assert run_with("STEP = 1\nSCALE = 10\n") == (20, 0)
    assert run_with("STEP = 1\nSCALE = 10\n") == (20, 1)
    assert run_with("STEP = 2\nSCALE = 10\n") == (30, 0)
    assert run_with("STEP = 2\nSCALE = 100\n") == (300, 0)


_FIT_AND_ORBITS = """
import hashlib
import numpy as np
from nmf_core import ChannelModel
from nmf_core.orbits.integration import ForceField, turning_points

rng = np.random.default_rng(0)
values = rng.gamma(2, 0.1, (3000, 3)) @ rng.uniform(0, 1, (3, 8)) + rng.normal(0, 0.03, (3000, 8))
fractions = ChannelModel(3).fit_transform(values, sigma=np.full(values.shape, 0.03))
field = ForceField.of_disc_and_sphere(0.75, 0.375, 0.035, lambda r: 0.4 * r / (r * r + 0.3))
orbits = turning_points(field, rng.normal([1, 0, 1, 0, 0], 0.1, (200, 5)).T, 100.0)
assert np.isfinite(orbits).all()
for result in (fractions, orbits):
    print(hashlib.sha256(np.asarray(result).tobytes()).hexdigest())
"""


@pytest.mark.slow
def test_the_run_that_compiles_the_kernels_gives_the_same_bits_as_later_runs(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", _FIT_AND_ORBITS]
    first = subprocess.check_output(command, env=environment, text=True)
    assert any(tmp_path.rglob("*.nbc"))
    assert subprocess.check_output(command, env=environment, text=True) == first
