"""Serve a fitted policy on live traffic. This package needs NumPy and nothing else."""

from provfair.serving.policy import Policy

__all__ = ["Policy"]
