"""galpy, imported without its side effects. Every other module takes galpy's names from here.

Left alone, the import asks the network for a newer version, writes and obeys a `.galpyrc`, and
sends all of the process's warnings to standard output. A galpy that the caller has already
imported is left as it is: this package uses only natural units and its own potentials.
"""

import os
import sys
import warnings
from configparser import ConfigParser
from typing import Any
from unittest.mock import patch

_first_import = "galpy" not in sys.modules
_read_files = ConfigParser.read


def _read_all_but_galpyrc(parser: ConfigParser, filenames: Any, encoding: Any = None) -> list[str]:
    if filenames != ".galpyrc":
        return _read_files(parser, filenames, encoding)
    parser.read_dict({"version-check": {"do-check": "False"}})
    return [os.devnull]  # galpy adds its defaults and saves them to the file that it read


with warnings.catch_warnings():  # also puts `warnings.showwarning` back
    warnings.filterwarnings("ignore", module="galpy")
    # Changing to a folder with our own .galpyrc would move every other thread's relative paths.
    with patch.object(ConfigParser, "read", _read_all_but_galpyrc):
        from galpy.util._load_extension_libs import load_libgalpy

    # The check would import galpy again, unguarded, in a child process.
    if not load_libgalpy(check_openmp_issue=False)[1]:
        raise ImportError("Orbits need galpy's C extension, which did not load: reinstall galpy.")

    from galpy import potential
    from galpy.actionAngle import actionAngleStaeckel
    from galpy.orbit import Orbit
    from galpy.potential.interpRZPotential import eval_potential_c
    from galpy.util import galpyWarningVerbose
    from galpy.util.conversion import time_in_Gyr

if _first_import:  # galpy's own `showwarning` would have hidden these from the caller's script
    warnings.filterwarnings("ignore", category=galpyWarningVerbose)

__all__ = ["Orbit", "actionAngleStaeckel", "eval_potential_c", "potential", "time_in_Gyr"]
