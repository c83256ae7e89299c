"""What `show` and `run` say about a run or a dump."""
