"""Builds and runs what the tests need: real runtimes, stand-ins, applications and vendors' files."""
