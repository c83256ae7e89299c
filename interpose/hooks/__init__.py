"""The built-in hooks. They use only the public hook API."""
