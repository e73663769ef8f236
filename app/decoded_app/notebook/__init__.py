"""The dashboard's linked views, selections and figures, in a notebook or a script."""

from decoded_app.startup import rare_collections

with rare_collections():
    from decoded_app.charts.chart import Chart
    from decoded_app.notebook.opening import explore, open_view
    from decoded_app.notebook.view import HiddenStarsWarning, View, unused_names
    from decoded_app.state.view_spec import ViewAxis, ViewSpec, Window

__all__ = [
    "Chart",
    "HiddenStarsWarning",
    "View",
    "ViewAxis",
    "ViewSpec",
    "Window",
    "explore",
    "open_view",
    "unused_names",
]
