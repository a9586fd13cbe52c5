"""Data sets on disk as examples to train on and to score. Each video is tracked once, into the cache."""
