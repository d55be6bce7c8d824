"""What the commands share: options, configuration, streams, messages and output."""
