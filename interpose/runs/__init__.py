"""The run format, written and read."""
