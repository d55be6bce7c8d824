"""The run and what it holds: interactions, the catalog, groups and ranked lists."""
