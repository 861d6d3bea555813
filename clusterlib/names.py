"""Names and label values that several layers share."""

COORDINATES = ("X", "Y", "Z")
CLASSIFICATION = "Classification"
WITHHELD = "Withheld"
CLUSTER_ID = "ClusterID"
PROBABILITY = "ClusterProbability"
# An input's own fields of these names are stale, and are left out of its labelled copy.
ADDED_FIELDS = (PROBABILITY, CLUSTER_ID)

NOISE = -1
EXCLUDED = -2


def plain(name: str) -> str:
    """The form in which dimension names are compared, so that `GpsTime`, `gps_time` and `GPS time` are one."""
    return name.casefold().replace("_", "").replace(" ", "")
