"""Exact search over SciPy's sparse rows, which are never made dense."""
