"""Compares buffers, dumps and runs."""
