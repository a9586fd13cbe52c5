"""Posed images and video. `discovery.load_capture` reads any supported format into `record.Capture`."""
