"""What every layer uses: errors, option declarations, limits, progress and message text."""
