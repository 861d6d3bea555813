"""Stated limits. Input beyond them is refused."""

# The square of eps must be an ordinary float64.
SMALLEST_EPS = 1e-100
LARGEST_EPS = 1e100
# Anything larger is a mark for no data, and its square would overflow.
LARGEST_VALUE = 1e100
MOST_DIMENSIONS = 32
MOST_TILES = 1_000_000
# ClusterID is an int32.
MOST_CLUSTERS = 2**31 - 1
# A LAZ chunk is decoded whole. Writers use 50,000 points.
MOST_CHUNK_POINTS = 10_000_000
LARGEST_CHUNK_BYTES = 2**30
LONGEST_LINE_BYTES = 2**20
LONGEST_HEADER_BYTES = 2**20
# Columns or fields of one file, of which `MOST_DIMENSIONS` can be clustered.
MOST_FILE_DIMENSIONS = 2000
LARGEST_CONFIG_BYTES = 2**20
LARGEST_MODEL_BYTES = 2**28
MOST_COMPONENTS = 4096
# A dendrogram of more points is built on micro-clusters.
MOST_EXACT_LEAVES = 10_000
