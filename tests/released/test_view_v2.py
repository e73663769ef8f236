"""A view file of format version 2, made on store_v1. Never make it again."""

from pathlib import Path

import pandas as pd

from decoded_app.notebook import open_view

HERE = Path(__file__).parent


def test_its_complements_hold_the_stars_without_an_age():
    view = open_view(HERE / "store_v1", file=HERE / "view_v2.json")
    stars = pd.read_parquet(HERE / "store_v1/stars.parquet")
    expected = stars[~(stars.age > 8)]
    assert expected.age.isna().any()
    assert view.table()["star_id"].tolist() == expected.star_id.tolist()
