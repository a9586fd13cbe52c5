"""Typed records of data sets, the readers of their formats, and splits."""
