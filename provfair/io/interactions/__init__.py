"""Tables of interactions, and their splits."""
