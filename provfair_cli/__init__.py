"""The command line, the report and the terminal app."""
