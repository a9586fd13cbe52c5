"""Explicit Gaussians: drawing them, fitting them to a capture, and their files."""
