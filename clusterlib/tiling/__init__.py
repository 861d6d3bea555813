"""The geometry of tiles: boxes, and balanced cuts of space."""
