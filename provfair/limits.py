"""Stated limits, set well above real use. Input past one is refused before the work starts."""

MAX_K = 10_000
MAX_GROUPS = 500
MAX_LINE_BYTES = 16 * 2**20
MAX_TABLE_BYTES = 4 * 2**30
"""The size of one text table after decompression."""
MAX_PIPE_BYTES = 16 * 2**30
MAX_THREADS = 1024
