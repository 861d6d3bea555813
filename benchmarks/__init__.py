"""Side-by-side measurements. Run each as `./with-env python -m benchmarks.NAME`, on an otherwise idle machine."""
