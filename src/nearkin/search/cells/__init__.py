"""Approximate search: scan the 8-bit codes of the rows in the k-means cells nearest a query.

- `projection` turns a row into a shorter point, and `codes` rounds points for the tile.
- `kmeans` finds the centres, and `probing` says which of them a query visits.
- `walk` searches a batch, cell by cell, and measures the best rows exactly.
- `trials` holds queries with their true neighbours, from which `calibration` sets the effort.
- `method` builds all that, and `approximate` decides between it and exact search.
"""
