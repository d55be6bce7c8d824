"""Disparity, accuracy and beyond-accuracy metrics, and the gate."""
