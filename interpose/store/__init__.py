"""Run and dump formats."""
