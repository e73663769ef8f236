"""Enrichment channels: the weighted NMF, its solvers and the channels' names."""
