"""One module for each command of `python -m fsm`, with a `run` that takes its parsed flags."""
