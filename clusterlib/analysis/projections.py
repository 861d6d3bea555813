"""Views of the clusters in few dimensions."""

import numpy as np

_RANK_TOLERANCE = 1e-12


def discriminants(
    centroids: np.ndarray, sizes: np.ndarray, within: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fisher's LDA from the summed scatter about the centroids: the centre, axes as rows, and each one's share.

    Whitening by the total scatter gives the same axes, and works where clusters are flat or dimensions constant.
    """
    centre = centroids[:, 0] + (centroids - centroids[:, :1]) @ sizes / sizes.sum()
    steps = centroids - centre[:, None]
    between = steps * sizes @ steps.T
    scales = np.sqrt(np.diag(within + between))
    scales[scales == 0] = 1
    values, vectors = np.linalg.eigh((within + between) / np.outer(scales, scales))
    kept = values > _RANK_TOLERANCE * len(values)
    whitener = (vectors[:, kept] / np.sqrt(values[kept])).T / scales
    shares, axes = np.linalg.eigh(whitener @ between @ whitener.T)
    best = np.argsort(-shares)[: len(sizes) - 1]
    remaining = np.maximum(1 - shares[best], _RANK_TOLERANCE)
    # Scaled so that clusters have a standard deviation of 1 along each.
    axes = axes.T[best] @ whitener * np.sqrt(sizes.sum() / remaining)[:, None]
    ratios = np.maximum(shares[best], 0) / remaining
    return centre, axes, ratios / (ratios.sum() or 1)


def tsne(points: np.ndarray, manhattan: bool, seed: int) -> np.ndarray:
    """Two coordinates for each of three or more points of shape (dimensions, n)."""
    from sklearn.manifold import TSNE

    steps = (points - points[:, :1]).T
    if not steps.any():
        return np.zeros((2, len(steps)))
    options = {"metric": "manhattan" if manhattan else "euclidean", "init": "pca" if len(points) > 1 else "random"}
    embedding = TSNE(perplexity=min(30, (len(steps) - 1) / 2), random_state=seed, **options)
    return np.asarray(embedding.fit_transform(steps / np.abs(steps).max()).T)
