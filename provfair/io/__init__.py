"""Tables in and out, and the run file."""
