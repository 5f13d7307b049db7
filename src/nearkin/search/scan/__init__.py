"""Exact search by a screened scan. docs/search.md gives the design and the proof.

Building: `sketch` gives each row 16 coordinates, `tree` divides the rows by them into blocks of
nearby rows, and `grid` rounds each block to 8-bit codes about its own centre.

Searching: `walk` takes a batch of queries through the tree, `screen` turns the tile's integer
sums into bounds on distances, and `shortlist` holds the rows that the bounds cannot rule out
until they are measured in float64.
"""

from nearkin.search.scan.method import Scan

__all__ = ["Scan"]
