"""How well a set of pairs trains a retrieval model."""
