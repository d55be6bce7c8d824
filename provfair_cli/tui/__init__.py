"""The terminal app, which runs the stages in a `Workspace` of `provfair.pipeline`."""
