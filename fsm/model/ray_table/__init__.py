"""The ray table, which is ours: linear fast weights of a fixed size, addressed by a sparse code of each ray."""
