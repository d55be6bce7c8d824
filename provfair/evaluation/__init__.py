"""Comparing systems on the metrics, and the gate."""
