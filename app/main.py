"""`panel serve app` runs this once for each visitor."""

from decoded_app.server import visit

visit().servable()
