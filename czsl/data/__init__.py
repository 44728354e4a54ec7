"""The Dataset, the benchmarks' layout, their download, and the demo."""
