"""Names and label values that several layers share."""

COORDINATES = ("X", "Y", "Z")
CLASSIFICATION = "Classification"
WITHHELD = "Withheld"
CLUSTER_ID = "ClusterID"

NOISE = -1
EXCLUDED = -2


def plain(name: str) -> str:
    """The form in which dimension names are compared, so that `GpsTime`, `gps_time` and `GPS time` are one."""
    return name.casefold().replace("_", "").replace(" ", "")
