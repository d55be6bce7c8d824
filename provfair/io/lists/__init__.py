"""Tables of lists and scores."""
