"""The part that runs inside the application."""
