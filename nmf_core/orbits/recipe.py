"""What decides an integrated orbit besides the star and the frame."""

import hashlib
import inspect
from importlib.metadata import version

from nmf_core.orbits import galaxy, integration

# The source holds the potential and the integrator's settings, and in a checkout it changes while
# the version does not. It is read on import, so that it describes the code that runs.
_SOURCE = inspect.getsource(galaxy) + inspect.getsource(integration)
_RECIPE = {name: version(name) for name in ("decoded-abundances", "galpy", "numpy", "scipy")} | {
    "integration code": hashlib.sha256(_SOURCE.encode()).hexdigest()[:16]
}


def recipe() -> dict[str, str]:
    """This process's versions. Orbits made to different recipes are never mixed."""
    return dict(_RECIPE)
