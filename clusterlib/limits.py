"""Stated limits. Input beyond them is refused."""

# The square of eps must be an ordinary float64.
SMALLEST_EPS = 1e-100
LARGEST_EPS = 1e100
MOST_DIMENSIONS = 32
# ClusterID is an int32.
MOST_CLUSTERS = 2**31 - 1
