"""Gaussian mixtures and k-means: passes over points that give statistics, and updates from their sums."""
