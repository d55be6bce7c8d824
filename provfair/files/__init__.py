"""Input sources and atomic output, as bytes."""
