"""Names and label values that several layers share."""

COORDINATES = ("X", "Y", "Z")
CLASSIFICATION = "Classification"
WITHHELD = "Withheld"
CLUSTER_ID = "ClusterID"
PROBABILITY = "ClusterProbability"
# An input's own fields of these names are stale, and are left out of its labelled copy.
ADDED_FIELDS = (PROBABILITY, CLUSTER_ID)

GROUND_CLASS = 2
NOISE_CLASSES = (7, 18)
RETURNS = ("ReturnNumber", "NumberOfReturns")

# Dimensions that can be derived.
GROUND = "Ground"
HEIGHT = "HeightAboveGround"
OUTLIER = "Outlier"
NEIGHBOUR_DISTANCE = "NeighbourDistance"
NORMALS = ("NormalX", "NormalY", "NormalZ", "Curvature")
FEATURES = (*NORMALS, "Linearity", "Planarity", "Scattering", "Verticality")
# In --dims, NORMAL stands for the products of a normal's components, in which its sign cancels.
NORMAL = "Normal"
NORMAL_PRODUCTS = ("NormalXX", "NormalYY", "NormalZZ", "NormalXY", "NormalXZ", "NormalYZ")
DERIVED = (GROUND, HEIGHT, OUTLIER, NEIGHBOUR_DISTANCE, *FEATURES, *NORMAL_PRODUCTS)

NOISE = -1
EXCLUDED = -2


def plain(name: str) -> str:
    """The form in which dimension names are compared, so that `GpsTime`, `gps_time` and `GPS time` are one."""
    return name.casefold().replace("_", "").replace(" ", "")
