"""Running stages in sequence, for `sweep` and the TUI."""
