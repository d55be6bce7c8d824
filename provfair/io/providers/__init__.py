"""Tables of providers and their groups."""
