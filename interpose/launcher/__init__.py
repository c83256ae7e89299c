"""Starts the application under the shim, and follows it."""
