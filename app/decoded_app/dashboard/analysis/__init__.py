"""The pages that show the papers' figures, live."""
