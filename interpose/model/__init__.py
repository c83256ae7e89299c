"""The vocabulary that hooks, dumps and reports share."""
