"""What the TUI keeps track of, apart from its screens."""
