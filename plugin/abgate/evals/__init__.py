"""Datasets, scorers, the runner and comparisons."""
