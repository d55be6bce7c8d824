"""The terminal app, which runs the stages through `provfair.pipeline`."""
