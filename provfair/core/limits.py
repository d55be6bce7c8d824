"""Stated limits, set well above real use. Input past one is refused before the work starts."""

MAX_K = 10_000
MAX_RANK = 10**15
MAX_REQUESTS = 10**15
"""One user's traffic."""
MAX_GROUPS = 500
MAX_ATTRIBUTES = 32
MAX_COMPARED = 100
MAX_SLICES = 10_000
"""Slices × periods in one set of lists."""
MAX_SLICE_SHARES = 100_000
"""Slices × periods × groups."""
MAX_RERANKED_SLICES = 1_000_000
"""The slices of one table that is re-ranked or served. At most `MAX_SLICES` of them may be common ones."""
MAX_SLICE_CELLS = 20_000_000
"""Slices × groups, slices × distinct sets of labels, and slices × items whose labels depend on the slice."""
MAX_LIVE_SLICES = 50_000
"""A policy keeps prices for this many slices, and forgets the least recently used."""
MAX_LIVE_SLICE_SHARES = 200_000
"""The same limit on slices × groups."""
MAX_TRIALS = 5_000
"""A sweep's settings × seeds."""
MAX_COLUMNS = 2_000
MAX_LINE_BYTES = 16 * 2**20
MAX_TABLE_BYTES = 4 * 2**30
"""The size of one text table after decompression."""
MAX_PIPE_BYTES = 16 * 2**30
MAX_THREADS = 1024
MAX_FACTORS = 4_096
MAX_BATCH_SIZE = 2**20
MAX_DRAWS = 1_000
"""Negative samples per interaction, and draws per hard negative."""
MAX_SYNTHETIC_IDS = 10_000_000
"""The users, and the items, that `synth` makes."""
MAX_SYNTHETIC_INTERACTIONS = 200_000_000
MAX_ADDED_PER_PAIR = 20
"""The pairs that `upsample` adds for each one in the training split."""
MAX_PROGRAM_VARIABLES = 2_000_000
"""User-item variables in one integer program."""
MAX_HELD_BYTES = 2**24
"""A larger array of lists, read from a table or made by `rerank`, goes to a temporary file."""
MAX_SHEET_CELLS = 100_000_000
MAX_POLICY_BYTES = 2**28
MAX_REQUEST_ITEMS = 1_000_000
"""The candidates of one live request."""
