"""What the `study_*` commands share. Each has `measure`, `tables` and `plot`, and hands them to `publish`."""
