"""scikit-learn estimators for arrays in memory, on the same kernels as a run on files."""
