"""One module for each command of `python -m rppg`, with a `run` that takes its parsed flags."""
