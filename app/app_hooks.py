"""`panel serve app` runs this once, before the first visitor."""

import sys

from decoded_app.serving.visits import prepare
from nmf_core.errors import InputError

try:
    prepare()
except InputError as error:
    sys.exit(f"decoded: error: {error}")
