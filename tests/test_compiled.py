"""The kernel cache must not outlive anything that Numba froze into a kernel."""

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
