"""Finding one face and following it, with two MediaPipe models that OpenCV runs."""
