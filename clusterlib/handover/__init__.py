"""What is made from a finished run: exports, and classes spread from clusters to points."""
