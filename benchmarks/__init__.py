"""Measurements of speed, and the papers' studies. Run each as `python -m benchmarks.NAME`."""
