"""Results as pages of headings, lines and tables, which the terminal, the TUI, Markdown and HTML all draw."""
