"""`panel serve app` runs this once for each visitor."""

from decoded_app.dashboard.shell import TITLE
from decoded_app.server.application import create_page

create_page().servable(title=TITLE)
