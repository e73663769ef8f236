"""`panel serve app` runs this once for each visitor."""

from decoded_app.dashboard.shell import TITLE
from decoded_app.server.visits import visit

visit().servable(title=TITLE)
