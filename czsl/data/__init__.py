"""The Dataset class, the benchmarks' file layout, the download of the benchmarks, and the demo dataset."""
