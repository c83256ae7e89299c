"""The dump format, written and read."""
