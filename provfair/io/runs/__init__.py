"""Tables to runs, and runs back to tables."""
