"""File formats and downloads. Nothing here knows what a column means."""
