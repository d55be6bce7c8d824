"""Running stages in sequence. `sweep` and the TUI both plan, cache and measure their stages here."""
