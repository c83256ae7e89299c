"""Offline work on runs and dumps."""
