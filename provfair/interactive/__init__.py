"""The verbs for a sitting: options change, and only what they make stale is worked out again."""
