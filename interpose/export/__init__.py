"""Writes dumps and runs in the formats of other tools."""
