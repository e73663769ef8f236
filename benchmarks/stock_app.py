"""The baseline dashboard: six rasterized views under `link_selections`, as HoloViews has it."""

import os
from pathlib import Path

import datashader as ds
import holoviews as hv
import pandas as pd
import panel as pn
from holoviews.operation.datashader import rasterize

PLANES = [("R", "z"), ("fe_h", "mg_fe"), ("z", "v_z"), ("J_R", "J_z"), ("L_z", "J_z"), ("x", "y")]

hv.extension("bokeh")
hv.renderer("bokeh").webgl = False  # without a graphics card it would slow the baseline down


def load():
    store = Path(os.environ["DECODED_STORE"])
    tables = [pd.read_parquet(store / name) for name in ("stars.parquet", "channels_4.parquet")]
    stars = pd.concat(tables, axis=1).query("chi2_red < 5").eval("mg_fe = mg_h - fe_h")
    # HoloViews refuses the images that it makes of these columns in float32.
    return stars[sorted({"f1", *(name for plane in PLANES for name in plane)})].astype(float)


stars = hv.Dataset(pn.state.as_cached("stars", load))
views = [
    rasterize(hv.Points(stars, list(plane), ["f1"]), aggregator=ds.mean("f1")).opts(
        width=360, height=280, cmap="viridis", colorbar=True, active_tools=["box_select"]
    )
    for plane in PLANES
]
pn.panel(hv.link_selections(hv.Layout(views).cols(3).opts(shared_axes=False))).servable()
