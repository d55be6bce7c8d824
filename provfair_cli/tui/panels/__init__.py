"""The regions of the workbench. Each draws the same `View`."""
