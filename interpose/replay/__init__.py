"""Launches a dumped kernel again."""
