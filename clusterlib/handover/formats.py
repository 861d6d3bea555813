"""The formats of `export`, and what each writes under exports/."""

EXPORT_NAMES = {
    "copc": "points.copc.laz",
    "laz": "points.laz",
    "ply": "points.ply",
    "per-cluster": "clusters/",
    "representatives": "representatives.laz",
    "mesh": "clusters.obj",
}
