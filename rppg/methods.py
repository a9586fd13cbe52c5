"""The names of the methods. This module imports nothing, so that `--help` is quick."""

NETWORK_METHOD = "factorizephys"
METHODS = ("pos", "chrom", "green", "ica", "lgi", "omit", "pbv", NETWORK_METHOD)
NOT_MEDICAL = "This is not a medical device. Do not base health decisions on it."
