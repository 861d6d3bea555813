"""The geometry of many groups of points at once.

Points have the shape (dimensions, n), and group `g` is those from `starts[g]` up to `starts[g + 1]`. No group is empty.
"""
