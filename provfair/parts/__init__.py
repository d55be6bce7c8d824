"""Tables past memory: `evaluate` and `balance` on Parquet, a piece at a time.

Rows are scattered to a temporary folder by a hash of the user's id, so that each *shard* has all the rows of
its users. A shard is then small enough for the code that works in memory, and what that code gives adds up.
"""
