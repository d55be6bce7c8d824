"""Why groups and providers get the exposure that they do, and the command that would change it."""
