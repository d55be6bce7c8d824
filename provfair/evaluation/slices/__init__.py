"""A log's results by slice and period, and the shifts in them."""
