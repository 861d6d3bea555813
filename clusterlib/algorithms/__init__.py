"""Clustering of arrays. Nothing here knows of files."""
