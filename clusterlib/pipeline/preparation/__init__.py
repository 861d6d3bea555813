"""The steps between reading and clustering. Each takes a cloud, and gives one with new or changed columns."""
