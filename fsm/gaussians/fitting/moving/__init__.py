"""Fitting Gaussians that persist and move, beside a still set. Each kind of capture has its own way to start."""
