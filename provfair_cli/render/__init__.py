"""Results as people read them: in a terminal, Markdown, CSV or a page."""
