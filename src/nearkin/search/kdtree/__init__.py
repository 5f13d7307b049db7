"""A k-d tree for few columns. A node has eight children, so one vector tests all their boxes."""

from nearkin.search.kdtree.method import KdTree

__all__ = ["KdTree"]
