"""`evaluate` and `apply` on Spark DataFrames. The executors run the code that one machine does."""
