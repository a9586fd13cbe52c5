"""Cameras from photographs, and from video that is as jumpy as they are, by COLMAP's structure from motion."""
