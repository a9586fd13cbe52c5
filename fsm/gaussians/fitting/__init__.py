"""Fitting splats to a capture, with the guided decoder's depth to start from and its views to fill the gaps."""
