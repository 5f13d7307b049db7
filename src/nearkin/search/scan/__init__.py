"""Exact search by a screened scan. docs/search.md gives the design and the proof.

Building: `sketch` gives each row 16 coordinates, `tree` divides the rows by them into blocks of
nearby rows, `axes` puts the telling columns first, and `grid` rounds each block to 8-bit codes.

Searching: `walk` takes a batch of queries through the tree, `visit` runs the tiles over a block,
and `screen` turns their integer sums into bounds on distances. The rows that the bounds cannot
rule out are shortlisted, and measured in float64.
"""

from nearkin.search.scan.method import Scan

__all__ = ["Scan"]
