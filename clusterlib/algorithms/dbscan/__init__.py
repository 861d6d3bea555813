"""Exact DBSCAN: a grid kernel for one tile, and the merge across seams."""
