"""Cameras from a video: features are tracked through it, and bundle adjustment explains those that stand still."""
