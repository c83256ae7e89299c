"""The built-in checks. They use only the public API."""
