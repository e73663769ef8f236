"""Enrichment channels and orbits of Milky Way stars."""
