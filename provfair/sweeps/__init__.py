"""Many settings of the pipeline, side by side."""
