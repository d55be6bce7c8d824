"""Where work runs: compiled kernels, threads, processes, clusters and optional libraries."""
