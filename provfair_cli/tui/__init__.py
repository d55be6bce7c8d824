"""The terminal app. It draws `provfair.interactive`, and works nothing out by itself."""
